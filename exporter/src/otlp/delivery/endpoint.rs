//! Where and how to send, from a URL and the `OTEL_EXPORTER_OTLP_*` variables.

use std::fmt;
use std::marker::PhantomData;
use std::net::IpAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use http::uri::{Authority, Uri};
use opentelemetry_otlp::OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT;

use super::tls::TlsFiles;
use crate::otlp::settings::{decoded, pairs, variable};
use crate::otlp::signal::Signal;

const GRPC_PORT: u16 = 4317;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Grpc,
    HttpProtobuf,
    HttpJson,
}

/// A receiver of the signal `S`. It is displayed without credentials.
pub struct Endpoint<S> {
    pub(super) uri: Uri,
    pub(super) protocol: Protocol,
    pub(super) headers: HeaderMap,
    pub(super) gzip: bool,
    pub(super) timeout: Duration,
    pub(super) tls: TlsFiles,
    shown: String,
    secrets: Vec<String>,
    signal: PhantomData<fn() -> S>,
}

/// A variable that is set. Its name is for messages.
pub(super) struct Setting {
    pub name: String,
    pub value: String,
}

impl Setting {
    fn is_not(&self, expected: &str) -> String {
        format!("{} is `{}`, and must be {expected}", self.name, self.value)
    }
}

impl<S: Signal> Endpoint<S> {
    /// The receiver at `url`, or else where the environment says, or else on this host.
    pub fn new(url: Option<&str>) -> Result<Self, String> {
        Self::within(url, variable)
    }

    fn within(url: Option<&str>, lookup: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let own = format!("OTEL_EXPORTER_OTLP_{}_", S::NAME.to_uppercase());
        let setting = |suffix: &str| {
            let mut names =
                [&own, "OTEL_EXPORTER_OTLP_"].map(|it| [it, suffix].concat()).into_iter();
            names.find_map(|name| Some(Setting { value: lookup(&name)?, name }))
        };
        let asked = setting("PROTOCOL").map(protocol).transpose()?;
        let from_variable = setting("ENDPOINT").filter(|_| url.is_none());
        let local = if asked == Some(Protocol::Grpc) { "localhost:4317" } else { "localhost:4318" };
        let url = url.or(from_variable.as_ref().map(|it| it.value.as_str())).unwrap_or(local);
        let insecure = setting("INSECURE").is_some_and(|it| it.value.eq_ignore_ascii_case("true"));
        let url = Url::parse(url.trim(), insecure).ok_or_else(|| {
            let whose = from_variable.as_ref().map_or("the OTLP address", |it| &it.name);
            format!("{whose} is not a URL such as http://localhost:4318")
        })?;

        let by_port = (url.host.port_u16() == Some(GRPC_PORT)).then_some(Protocol::Grpc);
        let protocol = asked.or(by_port).unwrap_or(Protocol::HttpProtobuf);
        let (origin, usual) =
            (format!("{}://{}", url.scheme, url.host), format!("/v1/{}", S::NAME));
        let base = url.path.trim_end_matches('/');
        let query = url.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
        let path = match protocol {
            Protocol::Grpc => S::GRPC_PATH.into(),
            _ if from_variable.is_some_and(|it| it.name.starts_with(&own)) => {
                url.path.clone() + &query
            }
            _ => format!("{}{usual}{query}", base.trim_end_matches(&usual)),
        };

        let mut headers = setting("HEADERS").map(headers).transpose()?.unwrap_or_default();
        if let Some(user) = &url.user {
            let basic = format!("Basic {}", BASE64_STANDARD.encode(user));
            headers.insert(AUTHORIZATION, secret(&basic).ok_or("the URL's user is not valid")?);
        }
        Ok(Self {
            uri: format!("{origin}{path}").parse().map_err(|_| "the URL's path is not valid")?,
            protocol,
            gzip: setting("COMPRESSION").map_or(Ok(false), gzip)?,
            timeout: setting("TIMEOUT").map_or(Ok(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT), timeout)?,
            tls: TlsFiles {
                authorities: setting("CERTIFICATE"),
                certificate: setting("CLIENT_CERTIFICATE"),
                key: setting("CLIENT_KEY"),
            },
            shown: format!("{origin}{base}"),
            secrets: secrets(&headers, &url),
            headers,
            signal: PhantomData,
        })
    }

    /// Makes a receiver's words fit to print. Some quote the credentials that they refuse.
    pub(super) fn printable(&self, words: &str) -> String {
        let hidden = self.secrets.iter().fold(words.to_owned(), |text, it| text.replace(it, "***"));
        let line = hidden.trim().chars().map(|it| if it.is_control() { ' ' } else { it });
        line.take(300).collect()
    }
}

impl<S> fmt::Display for Endpoint<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

struct Url {
    scheme: &'static str,
    /// With the password.
    user: Option<String>,
    host: Authority,
    path: String,
    query: Option<String>,
}

impl Url {
    fn parse(text: &str, insecure: bool) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let uri: Uri = format!("http://{rest}").parse().ok()?;
        let authority = uri.authority()?.as_str();
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let host: Authority = host.parse().ok()?;
        // A password with a bare `/` would otherwise be taken for a port and a path, and shown.
        let port_is_valid = host.port().is_some() || host.as_str() == host.host();
        if !port_is_valid || host.host().is_empty() || uri.path().contains('@') {
            return None;
        }
        let address = host.host().trim_matches(['[', ']']).parse::<IpAddr>();
        let local = host.host() == "localhost" || address.is_ok_and(|it| it.is_loopback());
        let scheme = match scheme.to_ascii_lowercase().as_str() {
            "http" => "http",
            "" if insecure || local => "http",
            "https" | "" => "https",
            _ => return None,
        };
        let user = (!user.is_empty()).then(|| decoded(user));
        Some(Self {
            scheme,
            user,
            host,
            path: uri.path().into(),
            query: uri.query().map(Into::into),
        })
    }
}

fn protocol(setting: Setting) -> Result<Protocol, String> {
    match setting.value.to_ascii_lowercase().as_str() {
        "grpc" => Ok(Protocol::Grpc),
        "http/protobuf" => Ok(Protocol::HttpProtobuf),
        "http/json" => Ok(Protocol::HttpJson),
        _ => Err(setting.is_not("grpc, http/protobuf or http/json")),
    }
}

fn gzip(setting: Setting) -> Result<bool, String> {
    match setting.value.to_ascii_lowercase().as_str() {
        "gzip" => Ok(true),
        "none" => Ok(false),
        _ => Err(setting.is_not("gzip or none")),
    }
}

fn timeout(setting: Setting) -> Result<Duration, String> {
    match setting.value.parse() {
        Ok(0) => Ok(Duration::MAX),
        Ok(milliseconds) => Ok(Duration::from_millis(milliseconds)),
        Err(_) => Err(setting.is_not("a number of milliseconds")),
    }
}

fn headers(setting: Setting) -> Result<HeaderMap, String> {
    let listed = pairs(&setting.value).map_err(|cause| format!("{}: {cause}", setting.name))?;
    let headers = listed.iter().enumerate().map(|(index, (name, value))| {
        let header = name.parse::<HeaderName>().ok().zip(secret(value));
        header.ok_or_else(|| format!("{}: entry {} is no valid header", setting.name, index + 1))
    });
    headers.collect()
}

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The words that may be credentials, longest first, so that none is hidden only in part.
fn secrets(headers: &HeaderMap, url: &Url) -> Vec<String> {
    const TOO_SHORT_TO_BE_ONE: usize = 3;
    let values = headers.values().map(|value| String::from_utf8_lossy(value.as_bytes()).into());
    let texts: Vec<String> = values.chain(url.user.clone()).chain(url.query.clone()).collect();
    let words = texts.iter().flat_map(|text| text.split([' ', ':', '=', '&', ';', '"']));
    let mut words: Vec<_> = words.filter(|word| word.len() > TOO_SHORT_TO_BE_ONE).collect();
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    words.into_iter().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::otlp::Traces;

    fn endpoint(url: Option<&str>, set: &[(&str, &str)]) -> Result<Endpoint<Traces>, String> {
        Endpoint::within(url, |name| {
            let suffix = name.strip_prefix("OTEL_EXPORTER_OTLP_")?;
            set.iter().find(|(key, _)| *key == suffix).map(|(_, value)| value.to_string())
        })
    }

    fn uri(url: Option<&str>, set: &[(&str, &str)]) -> String {
        endpoint(url, set).unwrap().uri.to_string()
    }

    #[test]
    fn a_url_gets_the_usual_path_once() {
        for url in ["http://a:1", "http://a:1/", " HTTP://a:1/v1/traces", "http://a:1/v1/traces/"] {
            assert_eq!(uri(Some(url), &[]), "http://a:1/v1/traces");
        }
        assert_eq!(uri(Some("https://a/otlp?k=v"), &[]), "https://a/otlp/v1/traces?k=v");
    }

    #[test]
    fn the_url_wins_over_the_signals_variable_and_that_over_the_general_one() {
        let both = [("ENDPOINT", "http://all"), ("TRACES_ENDPOINT", "http://own/as-is")];
        assert_eq!(uri(Some("http://a"), &both), "http://a/v1/traces");
        assert_eq!(uri(None, &both), "http://own/as-is");
        assert_eq!(uri(None, &both[..1]), "http://all/v1/traces");
        assert_eq!(uri(None, &[]), "http://localhost:4318/v1/traces");
    }

    #[test]
    fn the_port_chooses_grpc_unless_a_variable_says_otherwise() {
        let of = |url, set| endpoint(Some(url), set).unwrap().protocol;
        assert_eq!(of("http://a:4317", &[]), Protocol::Grpc);
        assert_eq!(of("http://a:4317", &[("PROTOCOL", "http/protobuf")]), Protocol::HttpProtobuf);
        assert_eq!(of("http://a:1", &[("TRACES_PROTOCOL", "gRPC")]), Protocol::Grpc);
    }

    #[test]
    fn without_a_scheme_only_this_host_goes_without_tls() {
        assert_eq!(uri(Some("[::1]:1"), &[]), "http://[::1]:1/v1/traces");
        assert_eq!(uri(Some("a:1"), &[]), "https://a:1/v1/traces");
        assert_eq!(uri(Some("a:1"), &[("INSECURE", "true")]), "http://a:1/v1/traces");
    }

    #[test]
    fn credentials_are_not_shown() {
        let set = [("HEADERS", "x-key=Bearer%20hunter2")];
        let found = endpoint(Some("https://me:s3cret@a/p?token=abcdef"), &set).unwrap();
        assert_eq!(found.to_string(), "https://a/p");
        assert_eq!(found.printable("no: hunter2\ns3cret abcdef"), "no: *** *** ***");
        for (url, set) in [
            ("ftp://me:s3cret@a", &[][..]),
            ("http://me:s3cret/x@a", &[]),
            ("http://a", &[("HEADERS", "Authorization: s3cret")]),
            ("http://a", &[("HEADERS", "Authorization: s3cret==")]),
        ] {
            assert!(!endpoint(Some(url), set).err().unwrap().contains("s3cret"));
        }
    }
}
