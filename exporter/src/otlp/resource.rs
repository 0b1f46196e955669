//! Describes a process to OpenTelemetry.

use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::Resource;
use rocspan_collector::record::{JobIdentity, Process};

use super::settings::{Setting, or_ignored, variable};

/// Makes resources. What the user says in the environment wins over what was recorded.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    given: Vec<KeyValue>,
}

impl Resources {
    /// Reads `OTEL_RESOURCE_ATTRIBUTES` and `OTEL_SERVICE_NAME`.
    pub fn from_environment() -> Self {
        let attributes = Setting::from_environment("OTEL_RESOURCE_ATTRIBUTES");
        let mut given: Vec<_> =
            attributes.and_then(|it| or_ignored(it.pairs().collect())).unwrap_or_default();
        given.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));
        Self { given: given.into_iter().map(|(key, text)| KeyValue::new(key, text)).collect() }
    }

    /// The resource of a process.
    pub fn of(&self, process: &Process) -> Resource {
        let JobIdentity {
            rank,
            local_rank,
            world_size,
            highest_rank,
            job_id,
            node,
            pod,
            namespace,
        } = &process.job;
        let name = process.name.as_deref();
        let texts = [
            ("service.name", name.or(Some("rocspan"))),
            ("process.executable.name", name),
            ("host.name", process.host.as_deref()),
            ("k8s.node.name", node.as_deref()),
            ("k8s.pod.name", pod.as_deref()),
            ("k8s.namespace.name", namespace.as_deref()),
            ("job_id", job_id.as_deref()),
            ("rocspan.source", Some(process.source.as_str())),
        ];
        let numbers = [
            ("process.pid", Some(process.pid).filter(|pid| *pid != 0)),
            (Process::USER, process.properties.get(Process::USER).and_then(|it| it.parse().ok())),
            ("rank", *rank),
            ("local_rank", *local_rank),
            ("world_size", *world_size),
            ("highest_rank", *highest_rank),
        ];
        let texts = texts.into_iter().filter_map(|(key, text)| Some((key, text?)));
        let texts = texts.chain(process.properties.iter());
        let numbers = numbers.into_iter().filter_map(|(key, it)| Some((key, i64::from(it?))));
        // Of two attributes with one key, the later counts.
        Resource::builder_empty()
            .with_attributes(
                texts.map(|(key, text)| KeyValue::new(key.to_owned(), text.to_owned())),
            )
            .with_attributes(numbers.map(|(key, number)| KeyValue::new(key, Value::I64(number))))
            .with_attributes(self.given.iter().cloned())
            .build()
    }
}

/// A resource's attributes by their keys. Its own order changes from one run to the next.
pub fn sorted(resource: &Resource) -> Vec<KeyValue> {
    let pairs = resource.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
    let mut all: Vec<_> = pairs.collect();
    all.sort_unstable_by(|one, other| one.key.cmp(&other.key));
    all
}
