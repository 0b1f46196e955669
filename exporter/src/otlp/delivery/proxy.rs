//! Chooses the proxy for a receiver, from `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;

use super::endpoint::{Protocol, ip_address};
use crate::otlp::settings::{Setting, SettingError};

/// The variable that names the proxy through which `url` is reached, if there is one.
pub fn choose(
    url: &Url,
    protocol: Protocol,
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<Option<Setting>, SettingError> {
    let is_secure = url.scheme() == "https";
    // A proxy relays plain-text requests as HTTP/1.1, over which gRPC does not work.
    if is_this_host(url) || (protocol == Protocol::Grpc && !is_secure) {
        return Ok(None);
    }
    let setting = |name: &str| Setting::first([name.into(), name.to_lowercase()], &lookup);
    let Some(proxy) = setting(if is_secure { "HTTPS_PROXY" } else { "HTTP_PROXY" }) else {
        return Ok(None);
    };
    let exempt = setting("NO_PROXY").map(|it| it.value).unwrap_or_default();
    let matcher = Matcher::builder().all(&proxy.value).no(exempt).build_strict();
    let matcher = matcher.map_err(|_| SettingError::Proxy { variable: proxy.name.clone() })?;
    let is_proxied = url.as_str().parse().is_ok_and(|uri| matcher.intercept(&uri).is_some());
    Ok(is_proxied.then_some(proxy))
}

/// A proxy would take such an address to mean itself.
fn is_this_host(url: &Url) -> bool {
    match ip_address(url) {
        Some(address) => address.is_loopback() || address.is_unspecified(),
        None => url.domain().is_some_and(|it| it == "localhost" || it.ends_with(".localhost")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOTH: [(&str, &str); 2] = [("http_proxy", "p:1"), ("HTTPS_PROXY", "http://p:2")];

    fn chosen(url: &str, protocol: Protocol, set: &[(&str, &str)]) -> Option<String> {
        let lookup = |name: &str| set.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        choose(&url.parse().unwrap(), protocol, lookup).unwrap().map(|it| it.name)
    }

    #[test]
    fn the_scheme_chooses_the_variable_and_plain_grpc_has_none() {
        assert_eq!(chosen("http://a", Protocol::HttpJson, &BOTH).unwrap(), "http_proxy");
        assert_eq!(chosen("https://a", Protocol::HttpJson, &BOTH).unwrap(), "HTTPS_PROXY");
        assert_eq!(chosen("https://a", Protocol::Grpc, &BOTH).unwrap(), "HTTPS_PROXY");
        assert_eq!(chosen("http://a", Protocol::Grpc, &BOTH), None);
        assert_eq!(chosen("https://a", Protocol::HttpJson, &BOTH[..1]), None);
        assert_eq!(chosen("http://a", Protocol::HttpJson, &[("ALL_PROXY", "p:1")]), None);
    }

    #[test]
    fn this_host_and_what_no_proxy_lists_are_reached_directly() {
        let set = [BOTH[0], ("no_proxy", "b, .svc,10.0.0.0/8")];
        let through = |host| chosen(&format!("http://{host}:1"), Protocol::HttpProtobuf, &set);
        for host in ["LOCALHOST", "a.localhost", "127.0.0.2", "[::1]", "0.0.0.0"] {
            assert_eq!(through(host), None, "{host}");
        }
        assert_eq!(["b", "a.svc", "10.1.2.3"].map(through), [None, None, None]);
        assert!(["ab", "svc.a", "11.1.2.3"].map(through).iter().all(Option::is_some));
    }

    #[test]
    fn a_proxy_that_is_no_url_is_refused_without_being_quoted() {
        let lookup = |name: &str| (name == "HTTP_PROXY").then(|| "ftp://me:s3cret@p".into());
        let error = choose(&"http://a".parse().unwrap(), Protocol::HttpJson, lookup).err().unwrap();
        assert_eq!(error.to_string(), "HTTP_PROXY is not a URL such as http://proxy:3128");
    }
}
