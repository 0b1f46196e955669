use std::cmp::Reverse;

use proptest::collection::vec;
use proptest::prelude::*;
use rocspan_collector::record::{Interval, Text};

use super::gaps::Gaps;
use super::host_log::HostLog;
use super::table::{Nothing, Table};
use super::usage::Usage;
use super::{OTHER_NAMES, Timings};

fn rows(mut table: Table, durations: &[(u8, u64)]) -> (f64, Vec<Timings>) {
    for (name, ns) in durations {
        table.add(&name.to_string().as_str().into(), Some(*ns), Nothing);
    }
    (table.percentile_error(), table.rows(|timings, _| timings))
}

fn lengths_of_gaps(times: &[Interval]) -> Vec<u64> {
    let mut times = times.to_vec();
    times.sort_by_key(|time| time.start);
    let (mut lengths, mut reached) = (Vec::new(), times[0].end);
    for time in times {
        lengths.extend(time.start.checked_sub(reached).filter(|length| *length > 0));
        reached = reached.max(time.end);
    }
    lengths.sort_by_key(|length| Reverse(*length));
    lengths
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn sums_are_exact_and_percentiles_within_the_stated_error(
        durations in vec((0..3u8, 0..1u64 << 20), 1..400),
        max_buckets in 40..1000usize,
    ) {
        let (error, rows) = rows(Table::within(usize::MAX, max_buckets), &durations);
        for row in rows {
            let own = durations.iter().filter(|(name, _)| name.to_string() == row.name);
            let mut own: Vec<_> = own.map(|(_, ns)| *ns).collect();
            own.sort_unstable();
            prop_assert_eq!((row.calls, row.total_ns), (own.len() as u64, own.iter().sum()));
            prop_assert_eq!((row.min_ns, row.max_ns), (own.first().copied(), own.last().copied()));
            for (percent, found) in [(50, row.p50_ns), (90, row.p90_ns), (99, row.p99_ns)] {
                let exact = own[(own.len() * percent).div_ceil(100) - 1];
                prop_assert!(found.unwrap().abs_diff(exact) as f64 <= exact as f64 * error);
            }
        }
    }

    #[test]
    fn a_full_table_keeps_its_named_rows_and_its_sum_exact(
        durations in vec((0..200u8, 0..1000u64), 100..400),
    ) {
        let (_, all) = rows(Table::default(), &durations);
        let (_, few) = rows(Table::within(2600, usize::MAX), &durations);
        prop_assert_eq!(few.len(), 11);
        prop_assert!(few.iter().all(|row| row.name == OTHER_NAMES || all.contains(row)));
        let total: u64 = durations.iter().map(|(_, ns)| ns).sum();
        prop_assert_eq!(few.iter().map(|row| row.total_ns).sum::<u64>(), total);
    }

    #[test]
    fn the_gaps_that_are_kept_are_the_longest_in_any_order(
        times in vec((1..5000u64, 1..60u64), 1..120),
        most in 4..200usize,
    ) {
        let times: Vec<_> = times.iter().map(|(at, n)| Interval::new(*at, at + n)).collect();
        let mut gaps = Gaps::within(most);
        times.iter().for_each(|time| gaps.cover(*time, None));
        let found: Vec<_> = gaps.longest(most).iter().map(|gap| gap.time.duration()).collect();
        let all = lengths_of_gaps(&times);
        prop_assert_eq!(&found[..], &all[..found.len()]);
        prop_assert!(most < times.len() || found.len() == all.len());
    }
}

#[test]
fn the_call_in_a_gap_outlasts_many_longer_calls() {
    let (mut gaps, mut log) = (Gaps::default(), HostLog::default());
    let (wait, culprit) = (Text::from("hipDeviceSynchronize"), Text::from("hipMalloc"));
    let mut now = 1;
    for step in 0..50_000 {
        if step == 100 {
            log.add((1, Interval::new(now, now + 500), &culprit), [&gaps].into_iter());
            now += 500;
        }
        let kernel = Interval::new(now + 10, now + 10_000);
        log.add((1, kernel, &wait), [&gaps].into_iter());
        gaps.cover(kernel, None);
        now = kernel.end;
    }
    assert_eq!(log.longest_in(&gaps.longest(1)[0]).unwrap().name, culprit);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn paused_time_is_never_idle(events in vec((any::<bool>(), 1..500u64, 1..40u64), 1..30)) {
        let mut usage = Usage::default();
        for (is_pause, at, length) in &events {
            let time = Interval::new(*at, at + length);
            if *is_pause { usage.pause(time) } else { usage.work(time, false, None) }
        }
        let is = |pause, ns| events.iter().any(|it| it.0 == pause && (it.1..it.1 + it.2).contains(&ns));
        let busy: Vec<_> = (0..600).filter(|ns| is(false, *ns)).collect();
        let between = busy.first().zip(busy.last()).map_or(0..0, |(first, last)| *first..*last);
        let idle = between.filter(|ns| !is(false, *ns) && !is(true, *ns)).count() as u64;
        prop_assert_eq!(usage.span_ns(), busy.len() as u64 + idle);
        prop_assert_eq!(usage.longest_gaps(100).map(|gap| gap.time.duration()).sum::<u64>(), idle);
    }
}
