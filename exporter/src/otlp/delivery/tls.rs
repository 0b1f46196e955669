//! The certificate authorities to trust, and the client's own certificate.

use std::fmt::Display;

use reqwest::{Certificate, ClientBuilder, Identity};

use crate::otlp::settings::{Setting, SettingError};

/// The PEM files that the environment names.
pub struct TlsFiles {
    pub authorities: Option<Setting>,
    pub certificate: Option<Setting>,
    pub key: Option<Setting>,
}

/// What those files hold.
pub struct Tls {
    /// `None` stands for the system's.
    authorities: Option<Vec<Certificate>>,
    identity: Option<Identity>,
}

impl TlsFiles {
    pub fn load(&self) -> Result<Tls, SettingError> {
        let authorities = self.authorities.as_ref().map(certificates).transpose()?;
        let identity = match (&self.certificate, &self.key) {
            (None, None) => None,
            (Some(certificate), Some(key)) => Some(identity(certificate, key)?),
            (Some(one), None) | (None, Some(one)) => {
                return Err(SettingError::IncompleteIdentity { variable: one.name.clone() });
            }
        };
        Ok(Tls { authorities, identity })
    }
}

impl Tls {
    /// For a plain-text endpoint, which must also work on a system that has no authorities.
    pub const UNUSED: Self = Self { authorities: Some(Vec::new()), identity: None };

    pub fn configure(&self, mut client: ClientBuilder) -> ClientBuilder {
        // reqwest uses the process's provider. The error says that there is one already.
        #[expect(deprecated, reason = "it lacks post-quantum key exchange, but needs no cmake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        if let Some(authorities) = &self.authorities {
            client = client.tls_certs_only(authorities.clone());
        }
        if let Some(identity) = &self.identity {
            client = client.identity(identity.clone());
        }
        client
    }
}

fn certificates(file: &Setting) -> Result<Vec<Certificate>, SettingError> {
    match Certificate::from_pem_bundle(&read(file)?) {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(unusable(file, "it holds no PEM certificate")),
    }
}

fn identity(certificate: &Setting, key: &Setting) -> Result<Identity, SettingError> {
    certificates(certificate)?; // so that the error names the right file
    let mut pem = read(certificate)?;
    // One file may hold both, and its certificates must not be in the chain twice.
    if key.value != certificate.value {
        pem.push(b'\n');
        pem.extend(read(key)?);
    }
    Identity::from_pem(&pem).map_err(|_| unusable(key, "it holds no PEM private key"))
}

fn read(file: &Setting) -> Result<Vec<u8>, SettingError> {
    std::fs::read(&file.value).map_err(|error| unusable(file, error))
}

/// The value stays out of the message: people put the key itself where its path belongs.
fn unusable(file: &Setting, cause: impl Display) -> SettingError {
    SettingError::File { variable: file.name.clone(), cause: cause.to_string() }
}
