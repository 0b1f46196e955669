//! The options that make and send spans.

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use rocspan::metrics::Metrics;
use rocspan::otlp::{
    Delivery, Destination, Detail, Endpoint, JsonLines, Options, OtlpSink, Policy, ShutdownWait,
    Signal, Traces,
};
use rocspan::output_file::OutputFile;

/// Where spans are sent.
#[derive(Clone, clap::Args)]
pub struct Receiver {
    /// Send spans to an OTLP receiver, such as http://localhost:4318 (port 4317 means gRPC); with
    /// no URL, to where OTEL_EXPORTER_OTLP_ENDPOINT says
    #[arg(long = "otlp", value_name = "URL", value_parser = url)]
    url: Option<Option<String>>,

    /// How long to keep trying a receiver; in a live run, from the program's end. What is unsent
    /// then is kept for `rocspan send`
    #[arg(long = "otlp-deadline", value_name = "DURATION", default_value = "60s", value_parser = super::units::duration)]
    deadline: Duration,

    #[arg(skip)]
    pub shutdown_wait: ShutdownWait,
}

#[derive(Clone, clap::Args)]
pub struct Otlp {
    #[command(flatten)]
    pub receiver: Receiver,

    /// What becomes a span
    #[arg(
        long = "otlp-detail",
        value_name = "LEVEL",
        value_enum,
        ignore_case = true,
        default_value_t
    )]
    detail: Detail,

    #[arg(skip)]
    pub budget: Option<NonZeroU32>,

    /// What the environment says.
    #[arg(skip)]
    ambient: Options,
}

/// An option whose URL may be left out takes the next word, even if that was meant as an input or
/// a command. Spans and headers must not go to a host of that name.
pub fn url(text: &str) -> Result<String, &'static str> {
    if !text.contains("://") && (Path::new(text).exists() || which::which(text).is_ok()) {
        return Err("it names a file, folder or program: put an option without a URL after the \
                    inputs or before `--`, or start the URL with http:// or https://");
    }
    Ok(text.into())
}

impl Receiver {
    pub fn is_asked_for(&self) -> bool {
        self.url.is_some()
    }

    /// The delivery to the receiver, if one was asked for.
    pub fn start(&self, live: bool) -> anyhow::Result<Option<Delivery>> {
        let Some(url) = &self.url else { return Ok(None) };
        self.deliver::<Traces>(url.as_deref(), live, true).map(Some)
    }

    /// Starts a delivery of any signal. After a live run, all of them share one deadline.
    pub fn deliver<S: Signal>(
        &self,
        url: Option<&str>,
        live: bool,
        keep_unsent: bool,
    ) -> anyhow::Result<Delivery<S>> {
        let endpoint = Endpoint::<S>::new(url)?;
        let policy =
            Policy { live, deadline: self.deadline, keep_unsent, say: super::closing::say };
        Ok(Delivery::start_sharing(endpoint, policy, self.shutdown_wait.clone())?)
    }
}

impl Otlp {
    pub fn with_ambient(&self, ambient: Options) -> Self {
        Self { ambient, ..self.clone() }
    }

    /// The sink that `--otlp` asks for, if it does. Its spans are the exemplars of `metrics`.
    pub fn to_receiver(
        &self,
        live: bool,
        metrics: Option<&Metrics>,
    ) -> anyhow::Result<Option<OtlpSink>> {
        let Some(delivery) = self.receiver.start(live)? else { return Ok(None) };
        let backlog = delivery.backlog();
        let mut sink = self.sink(delivery, live, self.budget)?;
        if let Some(metrics) = metrics {
            metrics.watch("traces", backlog);
            sink.observe(metrics.observer());
        }
        Ok(Some(sink))
    }

    /// A file has no budget: it takes every span.
    pub fn to_file(&self, file: OutputFile, live: bool) -> anyhow::Result<OtlpSink> {
        self.sink(JsonLines::new(file), live, None)
    }

    fn sink(
        &self,
        destination: impl Destination + 'static,
        live: bool,
        budget: Option<NonZeroU32>,
    ) -> anyhow::Result<OtlpSink> {
        let options = Options { detail: self.detail, budget, live, ..self.ambient.clone() };
        OtlpSink::new(destination, options).map_err(anyhow::Error::from_boxed)
    }
}
