//! Describes a process to OpenTelemetry.

use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use rocspan_collector::record::Process;

use super::settings::{Setting, SettingError, variable};

/// Makes resources. What the user says in the environment wins over what was recorded.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    given: Vec<KeyValue>,
}

impl Resources {
    /// Reads `OTEL_RESOURCE_ATTRIBUTES` and `OTEL_SERVICE_NAME`.
    pub fn from_environment() -> Result<Self, SettingError> {
        let mut given = match Setting::from_environment("OTEL_RESOURCE_ATTRIBUTES") {
            Some(attributes) => attributes.pairs()?,
            None => Vec::new(),
        };
        given.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));
        Ok(Self { given: given.into_iter().map(|(key, text)| KeyValue::new(key, text)).collect() })
    }

    /// The resource of a process.
    pub fn of(&self, process: &Process) -> Resource {
        let name = process.name.as_deref();
        let known = [
            ("service.name", name.or(Some("rocspan"))),
            ("process.executable.name", name),
            ("host.name", process.host.as_deref()),
            ("rocspan.source", Some(process.source.as_str())),
        ];
        let known = known.into_iter().filter_map(|(key, value)| Some((key, value?)));
        let published = process.published();
        let texts = known.chain(published.iter());
        let pid = (process.pid != 0).then(|| KeyValue::new("process.pid", i64::from(process.pid)));
        Resource::builder_empty()
            .with_attributes(
                texts.map(|(key, text)| KeyValue::new(key.to_owned(), text.to_owned())),
            )
            .with_attributes(pid)
            .with_attributes(self.given.iter().cloned())
            .build()
    }
}
