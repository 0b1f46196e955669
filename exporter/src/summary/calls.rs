//! HIP's calls by function.

use std::ops::AddAssign;

use rocspan_collector::record::Call;

use super::model::CallTimings;
use super::table::Table;

/// `None` while no result has been recorded.
#[derive(Default)]
pub struct Failures(Option<u64>);

impl AddAssign for Failures {
    fn add_assign(&mut self, other: Self) {
        self.0 = [self.0, other.0].into_iter().flatten().reduce(u64::saturating_add);
    }
}

#[derive(Default)]
pub struct Calls(pub Table<Failures>);

impl Calls {
    pub fn add(&mut self, call: &Call) {
        if call.domain.is_hip() {
            let failures = Failures(call.has_failed().map(|it| u64::from(it) * call.count()));
            self.0.add_alike(&call.name, call.count(), call.total_ns(), failures);
        }
    }

    pub fn rows(self) -> Vec<CallTimings> {
        self.0.rows(|time, Failures(failed)| CallTimings { time, failed })
    }
}
