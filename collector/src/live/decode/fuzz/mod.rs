//! Feeds the decoder and the correlator with what a process that means harm could write.

mod contract;
mod floods;
mod program;

use contract::Contract;
use floods::{FLOODS, Flood};
use program::{Program, Written};
use rocspan_wire::segment::{Chunk, RingOwner};

use super::tests::framed;
use super::*;
use crate::correlate::Limits;
use crate::record::RecordCounts;

const PID: u32 = 7;
const START: Nanos = 1_000_000_000_000;

/// The two stages, as a session has them.
struct Session<S> {
    decoder: Decoder,
    correlator: Correlator,
    sink: S,
}

impl<S: Sink> Session<S> {
    fn new(settings: &Settings, bounds: Bounds, sink: S) -> Self {
        let mut decoder = Decoder::new(settings);
        (decoder.shared.bounds, decoder.shared.texts) = (bounds, Texts::within(bounds.held_bytes));
        Self { decoder, correlator: Correlator::live_within(bounds.correlator), sink }
    }

    fn sweep(&mut self, time: Nanos, chunks: Vec<Chunk>) {
        let batch = Batch { time, chunks, ..Batch::default() };
        self.decoder.decode(batch, &mut self.correlator, &mut self.sink).unwrap();
    }

    fn flush(&mut self) {
        self.decoder.read_clocks(&mut self.correlator);
        self.decoder.report_waits(&mut self.correlator);
        self.correlator.flush(&mut self.sink).unwrap();
    }

    fn finish(mut self) -> (S, RecordCounts) {
        self.decoder.finish(&mut self.correlator, &mut self.sink).unwrap();
        let account = self.correlator.finish(&mut self.sink).unwrap();
        (self.sink, account)
    }
}

fn guest() -> Settings {
    Settings { guest: Some(PID), ..Settings::default() }
}

fn chunks(written: impl IntoIterator<Item = Written>) -> Vec<Chunk> {
    let mut rings = BTreeMap::<u32, Vec<u8>>::new();
    written
        .into_iter()
        .for_each(|it| rings.entry(it.thread).or_default().extend(framed(it.kind, &it.content)));
    let chunk = |(thread, bytes)| {
        let owner = RingOwner { pid: PID, process_start: START, thread };
        Chunk { owner, bytes, dropped: 0, last: false }
    };
    rings.into_iter().map(chunk).collect()
}

/// So small that a short run meets them.
fn tiny(bounds: Bounds, size: usize) -> Bounds {
    let correlator = Limits { launches: size, early_work: size, open_ranges: size };
    let (held_bytes, thread_records, graph_nodes) = (size << 10, 16 * size, 8 * size);
    Bounds {
        correlator,
        held_bytes,
        thread_records,
        graph_nodes,
        copy_parts: size,
        text_bytes: 2000,
        ..bounds
    }
}

/// Returns how many records went in, and how many came out.
fn play(seed: u64) -> [u64; 2] {
    let mut program = Program::new(seed, START);
    let (is_guest, is_sound) = (program.random.bool(), program.damage == 0);
    let settings = if is_guest { guest() } else { Settings::default() };
    let settings = Settings { keeps_parts: program.random.bool(), ..settings };
    let bounds = match !is_sound && program.random.bool() {
        true => tiny(settings.bounds(), program.random.usize(1..12)),
        false => settings.bounds(),
    };
    let (mut session, mut count) = (Session::new(&settings, bounds, Contract::default()), 0);
    for _ in 0..program.random.u32(1..12) {
        let actions = program.random.usize(..80);
        let written = program.run(actions);
        count += written.len() as u64;
        let (mut chunks, random) = (chunks(written), &mut program.random);
        random.shuffle(&mut chunks);
        for chunk in chunks.iter_mut().filter(|_| !is_sound) {
            match random.u32(..40) {
                0 => chunk.last = true,
                1 => chunk.dropped = u64::MAX >> random.u32(..64),
                2 if !is_guest => chunk.owner.pid += 1,
                3 => chunk.bytes.truncate(random.usize(..chunk.bytes.len())),
                4 => *random.choice(&mut chunk.bytes).unwrap() = random.u8(..),
                _ => {}
            }
        }
        session.sweep(program.time, chunks);
        if program.random.u32(..4) == 0 {
            program.time += if is_sound { 0 } else { program.random.u64(..40_000_000_000) };
            session.flush();
        }
    }
    session.sweep(program.time, chunks(program.finish()));
    let (sink, account) = session.finish();
    assert!(sink.have_all_ended());
    if is_guest {
        assert!(sink.pids.len() <= 1 && sink.latest <= program.time + bounds.time_ahead);
    }
    if is_sound {
        assert_eq!(
            (account.records_lost(), account.unreported, account.evicted),
            (0, 0, 0),
            "{account:?}"
        );
    }
    [count, sink.records]
}

#[test]
fn whatever_rings_hold_the_sinks_get_what_they_count_on() {
    let (mut failed, mut records) = (Vec::new(), [0; 2]);
    for seed in program::seeds(0..200) {
        match std::panic::catch_unwind(|| play(seed)) {
            Ok(more) => records = [records[0] + more[0], records[1] + more[1]],
            Err(_) => failed.push(seed),
        }
        assert!(failed.len() < 10, "seeds {failed:?}");
    }
    eprintln!("{} records in, {} out", records[0], records[1]);
    assert!(failed.is_empty() && records[1] > records[0] / 4, "seeds {failed:?}");
}

#[test]
fn what_finds_no_room_is_counted() {
    let is_wrong = |(name, is_counted, round): &&(&str, bool, floods::Round)| {
        let settings = Settings { keeps_parts: true, ..guest() };
        let mut session = Session::new(&settings, tiny(Bounds::OF_GUEST, 4), Contract::default());
        let mut flood = Flood::new(START);
        for _ in 0..4 {
            let written = chunks((0..25).flat_map(|_| flood.next(*round)));
            session.sweep(flood.time(), written);
        }
        session.flush();
        let (sink, account) = session.finish();
        assert!(sink.have_all_ended() && account.gaps.len().max(account.lost.len()) < 80, "{name}");
        (account.records_lost() + account.evicted > 0) != *is_counted
    };
    let wrong: Vec<_> = FLOODS.iter().filter(is_wrong).map(|(name, ..)| *name).collect();
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn all_but_the_last_threads_that_have_ended_are_forgotten() {
    let mut session = Session::new(&guest(), Bounds::OF_GUEST, Vec::new());
    let mark = |thread| Written::new(thread, rocspan_wire::records::Mark::default(), b"m");
    let ended = |threads: std::ops::Range<u32>| {
        chunks(threads.map(mark)).into_iter().map(|it| Chunk { last: true, ..it }).collect()
    };
    session.sweep(START, ended(1..4));
    session.sweep(START, chunks([mark(2)]));
    session.sweep(START, ended(4..4 + process::MAX_ENDED as u32));
    let forgotten =
        |it: Record| if let Event::ThreadEnd(tid) = it.event { Some(tid) } else { None };
    assert_eq!(session.finish().0.into_iter().filter_map(forgotten).collect::<Vec<_>>(), [1, 3]);
}
