//! Whom to trust, and who we are.

use std::fmt::Display;

use rustls::client::WantsClientCert;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};

use super::endpoint::Setting;

/// The PEM files that the environment names.
pub struct TlsFiles {
    pub authorities: Option<Setting>,
    pub certificate: Option<Setting>,
    pub key: Option<Setting>,
}

impl TlsFiles {
    /// Trusts the authorities that were named, or else the system's.
    pub fn load(&self) -> Result<ClientConfig, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.authorities {
            Some(file) => certificates(file)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let config = trusting(roots)?;
        match (&self.certificate, &self.key) {
            (None, None) => Ok(config.with_no_client_auth()),
            (Some(certificate), Some(file)) => {
                let key = PrivateKeyDer::from_pem_file(&file.value).map_err(about(file))?;
                config.with_client_auth_cert(certificates(certificate)?, key).map_err(about(file))
            }
            (Some(one), None) | (None, Some(one)) => {
                Err(format!("{}: a client needs both a certificate and a key", one.name))
            }
        }
    }
}

/// For an endpoint without TLS, whose connector needs a configuration all the same.
pub fn unused() -> Result<ClientConfig, String> {
    Ok(trusting(RootCertStore::empty())?.with_no_client_auth())
}

fn trusting(roots: RootCertStore) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, String> {
    #[expect(deprecated, reason = "it lacks post-quantum key exchange, but needs no cmake")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into());
    let builder = builder.with_safe_default_protocol_versions().map_err(|it| it.to_string())?;
    Ok(builder.with_root_certificates(roots))
}

fn certificates(file: &Setting) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_file_iter(&file.value).and_then(Iterator::collect);
    let found = found.map_err(about(file))?;
    if found.is_empty() { Err(about(file)("it holds no PEM certificate")) } else { Ok(found) }
}

/// The value stays out of the message: people put the key itself where its path belongs.
fn about<E: Display>(file: &Setting) -> impl Fn(E) -> String {
    move |cause| format!("cannot use the file that {} names: {cause}", file.name)
}
