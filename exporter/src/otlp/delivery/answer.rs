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
pub enum Answer {
    /// Not to be sent again, even if some items were rejected.
    Taken {
        rejected: u64,
        why: String,
    },
    /// To be sent again, after the time that the receiver asked for, if it did.
    Later {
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
const RESOURCE_EXHAUSTED: &str = "8";
/// CANCELLED, DEADLINE_EXCEEDED, ABORTED, OUT_OF_RANGE, UNAVAILABLE and DATA_LOSS.
const RETRYABLE: [&str; 6] = ["1", "4", "10", "11", "14", "15"];

impl Answer {
    pub fn of_http(head: &Parts, body: &[u8]) -> Self {
        let content_type = text(&head.headers, CONTENT_TYPE.as_str()).unwrap_or_default();
        let json = content_type.contains("json").then(|| serde_json::from_slice(body).ok());
        let json: Option<Value> = json.flatten();
        if head.status.is_success() {
            return match json {
                Some(json) => taken_in_json(&json["partialSuccess"]),
                // A web page that answers OK to everything has taken nothing.
                None if content_type.contains("html") && !body.is_empty() => {
                    Self::Refused("it answers with a web page, so it is no OTLP receiver".into())
                }
                None => taken(body),
            };
        }
        let said = match json {
            Some(json) => json["message"].as_str().unwrap_or_default().to_owned(),
            None if content_type.starts_with("text/plain") => String::from_utf8_lossy(body).into(),
            None => Status::decode(body).unwrap_or_default().message,
        };
        let why = explained(format!("HTTP {}", head.status), &said);
        match head.status.as_u16() {
            429 | 502 | 503 | 504 => Self::Later { after: retry_after(&head.headers), why },
            413 => Self::TooLarge(why),
            400 if is_about_size(&said) => Self::TooLarge(why), // as the Collector puts it
            _ => Self::Refused(why),
        }
    }

    /// The trailers must be among the headers.
    pub fn of_grpc(head: &Parts, body: &[u8]) -> Self {
        let Some(code) = text(&head.headers, "grpc-status") else {
            if head.status.is_success() {
                return Self::Refused("its answer is not gRPC".into());
            }
            return Self::of_http(head, body); // a proxy's own answer
        };
        let said = decoded(text(&head.headers, "grpc-message").unwrap_or_default());
        let (after, why) =
            (retry_info(&head.headers), explained(format!("gRPC status {code}"), &said));
        match code {
            "0" => taken(body.get(GRPC_FRAME_HEADER..).unwrap_or_default()),
            RESOURCE_EXHAUSTED if after.is_some() => Self::Later { after, why },
            RESOURCE_EXHAUSTED if is_about_size(&said) => Self::TooLarge(why),
            _ if RETRYABLE.contains(&code) => Self::Later { after, why },
            _ => Self::Refused(why),
        }
    }
}

/// The responses of all signals have one shape.
fn taken(body: &[u8]) -> Answer {
    let response = ExportTraceServiceResponse::decode(body).unwrap_or_default();
    let partial = response.partial_success.unwrap_or_default();
    let rejected = partial.rejected_spans.try_into().unwrap_or(0);
    Answer::Taken { rejected, why: partial.error_message }
}

fn taken_in_json(partial: &Value) -> Answer {
    let mut fields = partial.as_object().into_iter().flatten();
    let count = fields.find(|(name, _)| name.starts_with("rejected")).map(|(_, count)| count);
    let rejected = count.and_then(|it| it.as_u64().or_else(|| it.as_str()?.parse().ok()));
    let why = partial["errorMessage"].as_str().unwrap_or_default().into();
    Answer::Taken { rejected: rejected.unwrap_or(0), why }
}

pub fn explained(what: String, said: &str) -> String {
    if said.is_empty() { what } else { format!("{what}: {said}") }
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
        let answer = Answer::of_http(&head(503, ("retry-after", &date)), b"");
        assert!(matches!(answer, Answer::Later { after: Some(it), .. } if it.as_secs() > 3000));
    }

    #[test]
    fn only_the_listed_statuses_are_retried() {
        let later = |answer| matches!(answer, Answer::Later { .. });
        let http = (300..600).filter(|it| later(Answer::of_http(&head(*it, ("a", "b")), b"")));
        assert_eq!(http.collect::<Vec<_>>(), [429, 502, 503, 504]);
        let grpc = |code: &u8| Answer::of_grpc(&head(200, ("grpc-status", &code.to_string())), b"");
        let retried: Vec<_> = (0..17).filter(|code| later(grpc(code))).collect();
        assert_eq!(retried, [1, 4, 10, 11, 14, 15]);
    }

    #[test]
    fn a_web_page_is_no_success() {
        let answer = Answer::of_http(&head(200, ("content-type", "text/html")), b"<html>");
        assert!(matches!(answer, Answer::Refused(_)));
    }
}
