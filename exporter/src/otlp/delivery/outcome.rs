//! What a receiver's response means, by the rules of OTLP.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use http::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use http::response::Parts;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use serde_json::Value;

use crate::otlp::settings::decoded;

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// Not to be sent again, even if some items were rejected.
    Accepted {
        rejected: u64,
        why: String,
    },
    /// To be sent again. A receiver that throttles gives `after`, which is 0 if it names no time.
    Retry {
        after: Option<Duration>,
        why: String,
    },
    TooLarge(String),
    Refused(String),
}

/// `google.rpc.Status`.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<Any>,
}

#[derive(Message)]
struct Any {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

/// `google.rpc.RetryInfo`.
#[derive(Message)]
struct RetryInfo {
    #[prost(message, tag = "1")]
    retry_delay: Option<Delay>,
}

#[derive(Message)]
struct Delay {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

const GRPC_FRAME_HEADER: usize = 5;
/// By their numbers.
const GRPC_STATUSES: &str = "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND \
    ALREADY_EXISTS PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE \
    UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED";
const RESOURCE_EXHAUSTED: &str = "8";
/// CANCELLED, DEADLINE_EXCEEDED, ABORTED, OUT_OF_RANGE, UNAVAILABLE and DATA_LOSS.
const RETRYABLE: [&str; 6] = ["1", "4", "10", "11", "14", "15"];

impl Outcome {
    pub fn of_http(head: &Parts, body: &[u8]) -> Self {
        let content_type = text(&head.headers, CONTENT_TYPE.as_str()).unwrap_or_default();
        let json: Option<Value> =
            if content_type.contains("json") { serde_json::from_slice(body).ok() } else { None };
        if head.status.is_success() {
            return match json {
                Some(json) => accepted_in_json(&json["partialSuccess"]),
                // A web page that answers OK to everything has not stored the request.
                None if content_type.contains("html") && !body.is_empty() => {
                    Self::Refused("it answers with a web page, so it is no OTLP receiver".into())
                }
                None => accepted(body),
            };
        }
        let said = json.map_or_else(|| reason(content_type, body), |it| reason_in_json(&it));
        let (after, why) =
            (retry_after(&head.headers), explained(format!("HTTP {}", head.status), &said));
        match head.status.as_u16() {
            _ if is_rate_limit(&said) => Self::of_rate_limit(&said, after, why),
            429 | 502 | 503 | 504 => Self::Retry { after, why },
            413 => Self::TooLarge(why),
            400 if is_about_size(&said) => Self::TooLarge(why), // the Collector's way to say 413
            _ => Self::Refused(why),
        }
    }

    /// Tempo 2 throttles without `RetryInfo`, which by OTLP's rules alone would be a refusal. It
    /// uses the same word for a request that is larger than all it allows at once.
    fn of_rate_limit(said: &str, after: Option<Duration>, why: String) -> Self {
        if said.contains("batch size (") {
            return Self::TooLarge(why);
        }
        Self::Retry { after: after.or(Some(Duration::ZERO)), why }
    }

    /// The caller must have added the trailers to the headers.
    pub fn of_grpc(head: &Parts, body: &[u8]) -> Self {
        let Some(code) = text(&head.headers, "grpc-status") else {
            if head.status.is_success() {
                return Self::Refused("its answer is not gRPC".into());
            }
            return Self::of_http(head, body); // a proxy's own answer
        };
        let said = decoded(text(&head.headers, "grpc-message").unwrap_or_default());
        let name = code.parse().ok().and_then(|it: usize| GRPC_STATUSES.split(' ').nth(it));
        let why = explained(format!("gRPC status {}", name.unwrap_or(code)), &said);
        let after = retry_info(&head.headers);
        match code {
            "0" => accepted(body.get(GRPC_FRAME_HEADER..).unwrap_or_default()),
            RESOURCE_EXHAUSTED if is_rate_limit(&said) => Self::of_rate_limit(&said, after, why),
            RESOURCE_EXHAUSTED if after.is_some() => Self::Retry { after, why },
            RESOURCE_EXHAUSTED if is_about_size(&said) => Self::TooLarge(why),
            _ if RETRYABLE.contains(&code) => Self::Retry { after, why },
            _ => Self::Refused(why),
        }
    }
}

/// The responses of all signals have the same fields, so one message type decodes them.
fn accepted(body: &[u8]) -> Outcome {
    let response = ExportTraceServiceResponse::decode(body).unwrap_or_default();
    let partial = response.partial_success.unwrap_or_default();
    let rejected = partial.rejected_spans.try_into().unwrap_or(0);
    Outcome::Accepted { rejected, why: partial.error_message }
}

fn accepted_in_json(partial: &Value) -> Outcome {
    let mut fields = partial.as_object().into_iter().flatten();
    let count = fields.find(|(name, _)| name.starts_with("rejected")).map(|(_, count)| count);
    let rejected = count.and_then(|it| it.as_u64().or_else(|| it.as_str()?.parse().ok()));
    let why = partial["errorMessage"].as_str().unwrap_or_default().into();
    Outcome::Accepted { rejected: rejected.unwrap_or(0), why }
}

/// OTLP asks for a `Status`, but many a receiver or gateway answers in words, under any type.
fn reason(content_type: &str, body: &[u8]) -> String {
    if content_type.starts_with("text/plain") {
        return String::from_utf8_lossy(body).into();
    }
    let status = Status::decode(body).ok().map(|it| it.message).filter(|it| !it.is_empty());
    let is_words =
        |it: &&str| !it.trim_start().starts_with('<') && !it.starts_with(char::is_control);
    let words = || str::from_utf8(body).ok().filter(is_words).map(Into::into);
    status.or_else(words).unwrap_or_default()
}

fn reason_in_json(json: &Value) -> String {
    match json["message"].as_str().or(json["error"].as_str()) {
        Some(words) => words.into(),
        None if json.as_object().is_some_and(|it| it.is_empty()) => String::new(),
        None => json.to_string(),
    }
}

/// `what: said`, or only `what` if the receiver said nothing.
pub fn explained(what: String, said: &str) -> String {
    if said.is_empty() { what } else { format!("{what}: {said}") }
}

fn is_rate_limit(said: &str) -> bool {
    said.contains("RATE_LIMITED")
}

fn is_about_size(said: &str) -> bool {
    said.contains("too large") || said.contains("larger than") || said.contains("maximum size")
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = text(headers, RETRY_AFTER.as_str())?;
    let until = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().map(Duration::from_secs).or_else(until)
}

fn retry_info(headers: &HeaderMap) -> Option<Duration> {
    let encoded = text(headers, "grpc-status-details-bin")?.trim_end_matches('=');
    let status = Status::decode(&*BASE64_STANDARD_NO_PAD.decode(encoded).ok()?).ok()?;
    let info = status.details.iter().find(|it| it.type_url.ends_with("/google.rpc.RetryInfo"))?;
    let delay = RetryInfo::decode(&*info.value).ok()?.retry_delay.unwrap_or_default();
    Some(Duration::new(delay.seconds.try_into().ok()?, delay.nanos.try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(status: u16, header: (&str, &str)) -> Parts {
        let response = http::Response::builder().status(status).header(header.0, header.1);
        response.body(()).unwrap().into_parts().0
    }

    #[test]
    fn retry_after_may_be_a_date() {
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
        let outcome = Outcome::of_http(&head(503, ("retry-after", &date)), b"");
        assert!(matches!(outcome, Outcome::Retry { after: Some(it), .. } if it.as_secs() > 3000));
    }

    #[test]
    fn only_the_listed_statuses_are_retried() {
        let later = |outcome| matches!(outcome, Outcome::Retry { .. });
        let http = (300..600).filter(|it| later(Outcome::of_http(&head(*it, ("a", "b")), b"")));
        assert_eq!(http.collect::<Vec<_>>(), [429, 502, 503, 504]);
        let grpc =
            |code: &u8| Outcome::of_grpc(&head(200, ("grpc-status", &code.to_string())), b"");
        let retried: Vec<_> = (0..17).filter(|code| later(grpc(code))).collect();
        assert_eq!(retried, [1, 4, 10, 11, 14, 15]);
    }

    #[test]
    fn tempos_rate_limit_is_waited_out_and_its_limit_on_a_batch_is_kept() {
        let grpc = |said: &str| {
            let mut head = head(200, ("grpc-status", "8"));
            head.headers.insert("grpc-message", said.parse().unwrap());
            Outcome::of_grpc(&head, b"")
        };
        let said = "RATE_LIMITED: ingestion rate limit exceeded; consider reducing batch size";
        let why = format!("gRPC status RESOURCE_EXHAUSTED: {said}");
        assert_eq!(grpc(said), Outcome::Retry { after: Some(Duration::ZERO), why });
        let over_http = Outcome::of_http(&head(500, ("a", "b")), said.as_bytes());
        assert!(matches!(over_http, Outcome::Retry { .. }));
        assert!(matches!(grpc("RATE_LIMITED: batch size (9 bytes)"), Outcome::TooLarge(_)));
        assert!(matches!(grpc("out of quota"), Outcome::Refused(_)));
    }

    #[test]
    fn a_reason_is_found_however_it_is_sent() {
        for (kind, body, said) in [
            ("application/x-protobuf", &b"\x08\x03\x12\x03old"[..], ": old"),
            ("application/x-protobuf", b"too old\n", ": too old\n"),
            ("application/x-protobuf", b"\x08\x03", ""),
            ("application/json", br#"{"status":"error","error":"old"}"#, ": old"),
            ("application/json", br#"{"errors":["old"]}"#, r#": {"errors":["old"]}"#),
            ("text/html", b"<html>", ""),
        ] {
            let outcome = Outcome::of_http(&head(400, ("content-type", kind)), body);
            assert_eq!(outcome, Outcome::Refused(format!("HTTP 400 Bad Request{said}")));
        }
    }

    #[test]
    fn a_web_page_is_no_success() {
        let outcome = Outcome::of_http(&head(200, ("content-type", "text/html")), b"<html>");
        assert!(matches!(outcome, Outcome::Refused(_)));
    }
}
