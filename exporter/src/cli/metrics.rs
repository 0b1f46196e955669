//! The options that make metrics.

use std::cell::OnceCell;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rocspan::identity;
use rocspan::metrics::{Buckets, Metrics, MetricsRequest, MetricsSink, Options, Pusher, Server};

use super::closing;
use super::otlp::{self, Receiver};
use super::tolerance::Tolerance;

#[derive(clap::Args)]
pub struct MetricsOptions {
    /// Send metrics to an OTLP receiver every 10 s; with no URL, to where
    /// OTEL_EXPORTER_OTLP_ENDPOINT says
    #[arg(long = "otlp-metrics", value_name = "URL", value_parser = otlp::url)]
    otlp_metrics: Option<Option<String>>,

    /// Serve metrics to Prometheus on PORT, for this machine only, or on HOST:PORT. A rank adds its
    /// local rank to the port; `export` serves until it is interrupted
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    prometheus: Option<SocketAddr>,

    /// How many of a rank's kernel names get series of their own, and how many of its range names;
    /// the rest count as "(other)"
    #[arg(long, value_name = "COUNT", default_value_t = Options::default().max_names as u16,
        value_parser = clap::value_parser!(u16).range(..=4096))]
    metrics_names: u16,

    /// The histograms' buckets: explicit ones suit a store without exponential histograms, and take
    /// 16 series each [default: exponential]
    #[arg(long, value_name = "KIND", value_parser = buckets())]
    metrics_buckets: Option<Buckets>,

    /// The records are those of every job on the node.
    #[arg(skip)]
    pub whole_node: bool,

    #[arg(skip)]
    server: OnceCell<Server>,
}

impl MetricsOptions {
    pub fn is_asked_for(&self) -> bool {
        self.otlp_metrics.is_some() || self.prometheus.is_some()
    }

    /// As `--prometheus 9464` does, which is the port of OpenTelemetry's own exporters.
    pub fn serve_by_default(&mut self) {
        self.prometheus = address("9464").ok();
    }

    /// The sink and its values, if any metrics were asked for.
    pub fn open(
        &self,
        live: bool,
        receiver: &Receiver,
        tolerance: Tolerance,
    ) -> anyhow::Result<Option<(MetricsSink, Metrics)>> {
        let of_exporter = || self.otlp_metrics.as_ref().and_then(|_| Buckets::from_environment());
        let metrics = Metrics::new(Options {
            live,
            whole_node: self.whole_node,
            max_names: self.metrics_names.into(),
            buckets: self.metrics_buckets.or_else(of_exporter).unwrap_or_default(),
        });
        let push = |url: &Option<String>| {
            let delivery = receiver.deliver::<MetricsRequest>(url.as_deref(), live, false)?;
            let backlog = delivery.backlog();
            metrics.watch("metrics", backlog);
            Ok(Pusher::new(delivery, live))
        };
        let url = self.otlp_metrics.as_ref().filter(|_| receiver.is_enabled());
        let pusher = tolerance.of(url.map(push).transpose(), "no metrics are sent")?;
        let serve = |asked| self.serve(asked, live, &metrics);
        let server = tolerance.of(self.prometheus.map(serve).transpose(), "none are served")?;
        let (pusher, server) = (pusher.flatten(), server.flatten());
        if pusher.is_none() && server.is_none() {
            return Ok(None);
        }
        let mut sink = MetricsSink::new(metrics.clone());
        pusher.into_iter().for_each(|pusher| sink.push_to(pusher));
        server.into_iter().for_each(|server| sink.served_by(server));
        Ok(Some((sink, metrics)))
    }

    fn serve(&self, asked: SocketAddr, live: bool, metrics: &Metrics) -> anyhow::Result<Server> {
        let address = if live && !self.whole_node { for_this_rank(asked)? } else { asked };
        let server = TcpListener::bind(address)
            .and_then(|listener| Server::start(listener, metrics.clone()))
            .with_context(|| format!("cannot serve metrics on {address}"))?;
        if live {
            closing::say(format_args!("serving metrics at {}", server.url()));
        }
        Ok(self.server.get_or_init(|| server).clone())
    }

    /// Does not return if metrics are served.
    pub fn serve_until_interrupted(&self) {
        if let Some(server) = self.server.get() {
            closing::say(format_args!("serving metrics at {} until interrupted", server.url()));
            loop {
                std::thread::park();
            }
        }
    }
}

/// A launcher gives each rank of a node the same command line, and only one can have the port.
fn for_this_rank(mut address: SocketAddr) -> anyhow::Result<SocketAddr> {
    if address.port() != 0
        && let Some(rank) = identity::own().local_rank
    {
        let port = u16::try_from(rank).ok().and_then(|rank| address.port().checked_add(rank));
        address.set_port(
            port.with_context(|| format!("{address} has no port for local rank {rank}"))?,
        );
    }
    Ok(address)
}

fn buckets() -> impl TypedValueParser<Value = Buckets> {
    PossibleValuesParser::new(["exponential", "explicit"])
        .map(|kind| if kind == "explicit" { Buckets::Explicit } else { Buckets::Exponential })
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim().trim_start_matches("http://").trim_end_matches("/metrics");
    let found = match text.trim_start_matches(':').parse::<u16>() {
        Ok(port) => Some(SocketAddr::from(([127, 0, 0, 1], port))),
        Err(_) => text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6)),
    };
    found.ok_or("give a port, such as 9464, or an address and a port, such as 0.0.0.0:9464")
}
