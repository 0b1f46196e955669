//! Where and how to send, from a URL and the `OTEL_EXPORTER_OTLP_*` variables.

use std::fmt;
use std::marker::PhantomData;
use std::net::IpAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use opentelemetry_otlp::OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT;
use reqwest::Url;

use super::proxy;
use super::tls::TlsFiles;
use crate::otlp::settings::{Setting, SettingError, decoded, or_ignored, variable};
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
    /// What is posted to. Its user and password have moved into `headers`.
    pub(super) url: Url,
    pub(super) proxy: Option<Setting>,
    pub(super) protocol: Protocol,
    pub(super) headers: HeaderMap,
    pub(super) gzip: bool,
    pub(super) timeout: Duration,
    pub(super) tls: TlsFiles,
    shown: String,
    /// Words that are hidden wherever a receiver quotes them.
    secrets: Vec<String>,
    signal: PhantomData<fn() -> S>,
}

impl<S: Signal> Endpoint<S> {
    /// The receiver at `url`, or else where the environment says, or else on this host.
    pub fn new(url: Option<&str>) -> Result<Self, SettingError> {
        Self::with_variables(url, variable)
    }

    fn with_variables(
        given: Option<&str>,
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, SettingError> {
        let signal_prefix = format!("OTEL_EXPORTER_OTLP_{}_", S::NAME.to_uppercase());
        let settings = |suffix: &str| {
            let names = [&signal_prefix, "OTEL_EXPORTER_OTLP_"].map(|it| [it, suffix].concat());
            names.into_iter().filter_map(|name| Setting::first([name], &lookup))
        };
        let setting = |suffix: &str| settings(suffix).next();
        let asked = settings("PROTOCOL").map(protocol).find_map(or_ignored);
        let (variable, text) = match (given, setting("ENDPOINT")) {
            (Some(given), _) => (None, given.into()),
            (None, Some(Setting { name, value })) => (Some(name), value),
            (None, None) if asked == Some(Protocol::Grpc) => (None, "localhost:4317".into()),
            (None, None) => (None, "localhost:4318".into()),
        };
        let not_a_url = || SettingError::Url { variable: variable.clone() };
        let insecure = settings("INSECURE").map(Setting::flag).find_map(or_ignored) == Some(true);
        let given = parse_url(text.trim(), insecure).ok_or_else(not_a_url)?;

        let by_port = (given.port() == Some(GRPC_PORT)).then_some(Protocol::Grpc);
        let protocol = asked.or(by_port).unwrap_or(Protocol::HttpProtobuf);
        let origin = given.origin().ascii_serialization();
        let base = given.path().trim_end_matches('/');
        let mut url = Url::parse(&origin).map_err(|_| not_a_url())?;
        if protocol == Protocol::Grpc {
            url.set_path(S::GRPC_PATH);
        } else {
            // By OpenTelemetry's rule, the variable of one signal holds the whole path.
            if variable.as_ref().is_some_and(|name| name.starts_with(&signal_prefix)) {
                url.set_path(given.path());
            } else {
                let usual = format!("/v1/{}", S::NAME);
                url.set_path(&format!("{}{usual}", base.trim_end_matches(&usual)));
            }
            url.set_query(given.query());
        }

        let mut headers = setting("HEADERS").map(headers).unwrap_or_default();
        if let Some(credentials) = credentials(&given) {
            let basic = format!("Basic {}", BASE64_STANDARD.encode(credentials));
            headers.insert(AUTHORIZATION, secret(&basic).ok_or_else(not_a_url)?);
        }
        let proxy = proxy::choose(&url, protocol, &lookup)?;
        let timeout = settings("TIMEOUT").map(timeout).find_map(or_ignored);
        Ok(Self {
            url,
            protocol,
            gzip: settings("COMPRESSION").map(gzip).find_map(or_ignored) == Some(true),
            timeout: timeout.unwrap_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT),
            tls: TlsFiles {
                authorities: setting("CERTIFICATE"),
                certificate: setting("CLIENT_CERTIFICATE"),
                key: setting("CLIENT_KEY"),
            },
            shown: format!("{origin}{base}"),
            secrets: secrets(&headers, &given, proxy.as_ref()),
            proxy,
            headers,
            signal: PhantomData,
        })
    }

    /// A receiver's message as one short line without secrets. Some quote what they refuse.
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

/// A URL without a scheme gets `https`, unless it is on loopback or `insecure` is set.
fn parse_url(text: &str, insecure: bool) -> Option<Url> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
    // `Url` skips further slashes, and would take the first folder of a path for the host.
    if rest.starts_with(['/', '\\']) {
        return None;
    }
    let with_scheme = |scheme: &str| Url::parse(&format!("{scheme}://{rest}")).ok();
    let is_loopback = |url: Url| {
        url.domain() == Some("localhost") || ip_address(&url).is_some_and(|it| it.is_loopback())
    };
    let url = match scheme.to_ascii_lowercase().as_str() {
        "" if insecure || with_scheme("http").is_some_and(is_loopback) => with_scheme("http")?,
        "http" => with_scheme("http")?,
        "https" | "" => with_scheme("https")?,
        _ => return None,
    };
    // A password with a bare `/` would otherwise be taken for a port and a path, and shown.
    (!url.path().contains('@')).then_some(url)
}

pub(super) fn ip_address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

/// `user:password`, if the URL has either.
fn credentials(url: &Url) -> Option<String> {
    let both = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (both != ":").then(|| decoded(&both))
}

fn protocol(setting: Setting) -> Result<Protocol, SettingError> {
    match setting.value.to_ascii_lowercase().as_str() {
        "grpc" => Ok(Protocol::Grpc),
        "http/protobuf" => Ok(Protocol::HttpProtobuf),
        "http/json" => Ok(Protocol::HttpJson),
        _ => Err(setting.invalid("grpc, http/protobuf or http/json")),
    }
}

fn gzip(setting: Setting) -> Result<bool, SettingError> {
    match setting.value.to_ascii_lowercase().as_str() {
        "gzip" => Ok(true),
        "none" => Ok(false),
        _ => Err(setting.invalid("gzip or none")),
    }
}

fn timeout(setting: Setting) -> Result<Duration, SettingError> {
    match setting.value.parse() {
        Ok(0) => Ok(Duration::MAX),
        Ok(milliseconds) => Ok(Duration::from_millis(milliseconds)),
        Err(_) => Err(setting.invalid("a number of milliseconds")),
    }
}

/// A malformed entry costs only itself, since another may say whose data this is.
fn headers(setting: Setting) -> HeaderMap {
    let headers = setting.pairs().zip(1..).map(|(pair, entry)| {
        let (name, value) = pair?;
        let header = name.parse::<HeaderName>().ok().zip(secret(&value));
        header.ok_or_else(|| SettingError::Header { variable: setting.name.clone(), entry })
    });
    headers.filter_map(or_ignored).collect()
}

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The words that may be credentials, longest first, so that none is hidden only in part.
fn secrets(headers: &HeaderMap, url: &Url, proxy: Option<&Setting>) -> Vec<String> {
    const MIN_SECRET_BYTES: usize = 4;
    let values = headers.values().map(|value| String::from_utf8_lossy(value.as_bytes()).into());
    let of_proxy = proxy.and_then(|it| credentials(&parse_url(&it.value, true)?));
    let in_urls = [credentials(url), url.query().map(Into::into), of_proxy];
    let texts: Vec<String> = values.chain(in_urls.into_iter().flatten()).collect();
    let words = texts.iter().flat_map(|text| text.split([' ', ':', '=', '&', ';', '"']));
    let mut words: Vec<_> = words.filter(|word| word.len() >= MIN_SECRET_BYTES).collect();
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    words.into_iter().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::otlp::Traces;

    fn endpoint(url: Option<&str>, set: &[(&str, &str)]) -> Result<Endpoint<Traces>, SettingError> {
        Endpoint::with_variables(url, |name| {
            let suffix = name.strip_prefix("OTEL_EXPORTER_OTLP_")?;
            set.iter().find(|(key, _)| *key == suffix).map(|(_, value)| value.to_string())
        })
    }

    fn uri(url: Option<&str>, set: &[(&str, &str)]) -> String {
        endpoint(url, set).unwrap().url.to_string()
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
    fn a_path_is_not_taken_for_a_host() {
        for url in ["/data/run", "http:///data", "\\\\data", ":4318", "", "http://a:99999"] {
            assert_eq!(endpoint(Some(url), &[]).err(), Some(SettingError::Url { variable: None }));
        }
        assert_eq!(uri(Some("a:80"), &[]), "https://a:80/v1/traces");
    }

    #[test]
    fn credentials_move_from_the_url_to_a_header() {
        for (url, sent) in [("http://me:p%40ss@a", "me:p@ss"), ("http://key:@a", "key:")] {
            let found = endpoint(Some(url), &[]).unwrap();
            let expected = format!("Basic {}", BASE64_STANDARD.encode(sent));
            assert_eq!(found.headers[AUTHORIZATION], expected);
            assert_eq!(found.url.as_str(), "http://a/v1/traces");
        }
    }

    #[test]
    fn credentials_are_not_shown() {
        let set = [("HEADERS", "x-key=Bearer%20hunter2")];
        let found = endpoint(Some("https://me:s3cret@a/p?token=abcdef"), &set).unwrap();
        assert_eq!(found.to_string(), "https://a/p");
        assert_eq!(found.printable("no: hunter2\ns3cret abcdef"), "no: *** *** ***");
        for url in ["ftp://me:s3cret@a", "http://me:s3cret/x@a"] {
            assert!(!endpoint(Some(url), &[]).err().unwrap().to_string().contains("s3cret"));
        }
    }

    #[test]
    fn a_malformed_value_counts_as_not_set() {
        let set = [
            ("TRACES_PROTOCOL", "udp"),
            ("PROTOCOL", "http/json"),
            ("COMPRESSION", "deflate"),
            ("TIMEOUT", "10s"),
            ("HEADERS", "a: b,x-team=7,c: d=="),
        ];
        let found = endpoint(Some("http://a"), &set).unwrap();
        assert_eq!((found.protocol, found.gzip), (Protocol::HttpJson, false));
        assert_eq!(found.timeout, OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT);
        assert_eq!(Vec::from_iter(found.headers.keys()), ["x-team"]);
    }
}
