//! The options that make and send spans.

use std::cell::OnceCell;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use rocspan::metrics::Metrics;
use rocspan::otlp::{
    Delivery, Destination, Detail, Endpoint, JsonLines, Options, OtlpSink, Policy, ShutdownWait,
    Signal, Traces, is_disabled,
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

    #[arg(skip)]
    is_enabled: OnceCell<bool>,
}

#[derive(Clone, clap::Args)]
pub struct Otlp {
    #[command(flatten)]
    pub receiver: Receiver,

    /// What becomes a span [default: gpu; for the agent, steps]
    #[arg(long = "otlp-detail", value_name = "LEVEL", value_enum, ignore_case = true)]
    detail: Option<Detail>,

    /// The level where the user names none.
    #[arg(skip)]
    pub default_detail: Detail,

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

    /// For a signal that was asked for: whether `OTEL_SDK_DISABLED` lets it be sent.
    pub fn is_enabled(&self) -> bool {
        *self.is_enabled.get_or_init(|| {
            let is_disabled = is_disabled();
            if is_disabled {
                super::closing::say("OTEL_SDK_DISABLED is true, so nothing is sent over OTLP");
            }
            !is_disabled
        })
    }

    /// Whether a signal was asked for, and is not enabled.
    pub fn was_turned_off(&self) -> bool {
        self.is_enabled.get() == Some(&false)
    }

    /// The delivery to the receiver, if one was asked for and is enabled.
    pub fn start(&self, live: bool) -> anyhow::Result<Option<Delivery>> {
        let Some(url) = self.url.as_ref().filter(|_| self.is_enabled()) else { return Ok(None) };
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
        let detail = self.detail.unwrap_or(self.default_detail);
        let options = Options { detail, budget, live, ..self.ambient.clone() };
        OtlpSink::new(destination, options).map_err(anyhow::Error::from_boxed)
    }
}
