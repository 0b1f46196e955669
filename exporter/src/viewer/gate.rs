//! Decides who gets the trace.

use std::io;

use http::header::{
    ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN, CACHE_CONTROL, CONTENT_TYPE, HOST,
    HeaderName, HeaderValue, ORIGIN,
};
use http::{Method, Request, Response, StatusCode};

use super::{BROWSER_PORT, SITE};

/// Chromium's preflight asks for this before a public site may fetch from a private address.
const ALLOW_PRIVATE_NETWORK: &str = "access-control-allow-private-network";

pub struct Gate {
    host: String,
    path: String,
}

impl Gate {
    pub fn new(name: &str) -> io::Result<Self> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        // The name passes through a URL within a URL, and perhaps through a shell.
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
        let path = format!("/{:032x}/{name}.pftrace", u128::from_le_bytes(secret));
        Ok(Self { host: format!("127.0.0.1:{BROWSER_PORT}"), path })
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.host, self.path)
    }

    /// The response, whose body says whether the trace goes with it. All refusals look alike.
    pub fn answer<B>(&self, request: &Request<B>) -> Response<bool> {
        let has = |name, value: &str| request.headers().get_all(name).iter().eq([value]);
        // The host is checked against DNS rebinding: a site whose name resolves to loopback still
        // sends that name.
        let known = has(HOST, &self.host) && has(ORIGIN, SITE) && request.uri().path() == self.path;
        let mut response = Response::new(known && request.method() == Method::GET);
        if !known || ![Method::GET, Method::OPTIONS].contains(request.method()) {
            *response.status_mut() = StatusCode::NOT_FOUND;
            return response;
        }
        let headers = [
            (ACCESS_CONTROL_ALLOW_ORIGIN, SITE),
            (ACCESS_CONTROL_ALLOW_METHODS, "GET"),
            (HeaderName::from_static(ALLOW_PRIVATE_NETWORK), "true"),
            (CACHE_CONTROL, "no-store"),
            (CONTENT_TYPE, "application/octet-stream"),
        ];
        let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(headers);
        response
    }
}
