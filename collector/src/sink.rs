//! Where records go.

use crate::record::{Nanos, Record};

/// Why a sink cannot go on. The message names the destination and the cause.
pub type SinkError = Box<dyn std::error::Error + Send + Sync>;

/// A destination for correlated records.
///
/// A record comes after every record that its [`Links`](crate::record::Links) name. Records are
/// not in time order. A sink that is dropped without [`finish`](Sink::finish) was abandoned.
pub trait Sink: Send {
    /// Gives the start of the earliest process, before any record is written. Only recordings call
    /// it: in a live trace, the first process to be written is the earliest.
    fn starts_at(&mut self, _: Nanos) {}

    /// Takes the next records.
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError>;

    /// Makes what was written so far outlive this process. A live source calls it regularly, so
    /// it must not wait for a network.
    fn flush(&mut self) -> Result<(), SinkError> {
        Ok(())
    }

    /// How many records with an [`interval`](crate::record::Event::interval) have reached the
    /// output. After a failure, [`FanOut`] reports the rest as lost.
    fn stored(&self) -> Option<u64> {
        None
    }

    /// Completes the output, and says what became of it.
    fn finish(self: Box<Self>) -> Result<Report, SinkError>;
}

/// Keeps every record, which suits tests and small traces.
impl Sink for Vec<Record> {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        self.extend_from_slice(records);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        Ok(Report::default())
    }
}

impl Sink for Box<dyn Sink> {
    fn starts_at(&mut self, start: Nanos) {
        (**self).starts_at(start);
    }

    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        (**self).write(records)
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        (**self).flush()
    }

    fn stored(&self) -> Option<u64> {
        (**self).stored()
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        (*self).finish()
    }
}

/// What a sink has to tell the user at the end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// What went where, one phrase for each output: `1,204 spans to http://localhost:4318`.
    pub written: Vec<String>,
    /// Where to look for it, such as trace IDs. Outputs that hold the same may say the same.
    pub pointers: Vec<String>,
    /// Warnings.
    pub notes: Vec<String>,
    /// What did not arrive, and why. Any of these makes the export a failure.
    pub failures: Vec<String>,
}

impl std::ops::AddAssign for Report {
    fn add_assign(&mut self, other: Self) {
        self.written.extend(other.written);
        self.pointers.extend(other.pointers);
        self.notes.extend(other.notes);
        self.failures.extend(other.failures);
    }
}

/// Feeds several sinks. One that fails is dropped and named in the report; the others go on.
#[derive(Default)]
pub struct FanOut {
    sinks: Vec<Box<dyn Sink>>,
    /// How many of them are no outputs.
    watchers: usize,
    failures: Vec<String>,
    /// For each failure, what that sink had [`stored`](Sink::stored).
    stored: Vec<Option<u64>>,
    offered: u64,
}

impl FanOut {
    /// Adds a sink.
    pub fn push(&mut self, sink: impl Sink + 'static) {
        self.sinks.push(Box::new(sink));
    }

    /// Adds a sink that only has something to report, and never fails.
    pub fn push_watcher(&mut self, sink: impl Sink + 'static) {
        self.push(sink);
        self.watchers += 1;
    }

    /// Why each sink that has been dropped failed.
    pub fn failures(&self) -> &[String] {
        &self.failures
    }

    /// Fails only once no sink is left.
    fn each(
        &mut self,
        mut action: impl FnMut(&mut dyn Sink) -> Result<(), SinkError>,
    ) -> Result<(), SinkError> {
        self.sinks.retain_mut(|sink| {
            let Err(error) = action(sink.as_mut()) else { return true };
            self.failures.push(error.to_string());
            self.stored.push(sink.stored());
            false
        });
        if self.sinks.len() <= self.watchers && !self.failures.is_empty() {
            return Err(self.failures.join("; ").into());
        }
        Ok(())
    }
}

impl Sink for FanOut {
    fn starts_at(&mut self, start: Nanos) {
        self.sinks.iter_mut().for_each(|sink| sink.starts_at(start));
    }

    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        self.offered += records.iter().filter(|it| it.event.interval().is_some()).count() as u64;
        self.each(|sink| sink.write(records))
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.each(|sink| sink.flush())
    }

    fn finish(mut self: Box<Self>) -> Result<Report, SinkError> {
        // A sink cannot be asked what it has stored once its `finish` has failed.
        _ = self.flush();
        let with_loss = |failure: String, stored: Option<u64>| match stored {
            Some(stored) => {
                let lost = self.offered.saturating_sub(stored);
                format!("{failure}; {lost} records were not written")
            }
            None => failure,
        };
        let mut all = Report::default();
        all.failures.extend(
            self.failures.into_iter().zip(self.stored).map(|(why, stored)| with_loss(why, stored)),
        );
        for sink in self.sinks {
            let stored = sink.stored();
            match sink.finish() {
                Ok(report) => all += report,
                Err(error) => all.failures.push(with_loss(error.to_string(), stored)),
            }
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes so many batches, and then fails.
    struct Takes(u32);

    impl Sink for Takes {
        fn write(&mut self, _: &[Record]) -> Result<(), SinkError> {
            self.0 = self.0.checked_sub(1).ok_or("full")?;
            Ok(())
        }

        fn finish(self: Box<Self>) -> Result<Report, SinkError> {
            Ok(Report { written: vec![format!("room for {}", self.0)], ..Report::default() })
        }
    }

    #[test]
    fn a_failed_sink_is_reported_and_the_others_go_on() {
        let mut sinks = FanOut::default();
        sinks.push(Takes(1));
        sinks.push(Takes(5));
        (0..3).for_each(|_| sinks.write(&[]).unwrap());
        let report = Box::new(sinks).finish().unwrap();
        assert_eq!(report.written, ["room for 2"]);
        assert_eq!(report.failures, ["full"]);
    }

    #[test]
    fn the_last_failure_stops_the_source() {
        let mut sinks = FanOut::default();
        sinks.push(Takes(0));
        assert_eq!(sinks.write(&[]).unwrap_err().to_string(), "full");
    }
}
