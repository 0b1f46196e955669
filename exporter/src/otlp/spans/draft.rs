//! Spans that have no trace yet, and how much room they will take in one.

use std::ops::{Add, AddAssign};

use opentelemetry::trace::SpanContext;
use opentelemetry::{Key, KeyValue};
use rocspan_collector::range_name::without_numbers;
use rocspan_collector::record::{Damage, Interval, Nanos, Record, RecordId};

/// These limits are far above what programs make. They keep any one span from filling a trace.
const MAX_NAME_BYTES: usize = 1 << 10;
const MAX_VALUE_BYTES: usize = 64 << 10;
const MAX_ATTRIBUTE_BYTES: usize = 128 << 10;
pub const MAX_LINKS: usize = 2048;

/// Bounds on what protobuf adds to the names and attributes.
const SPAN_BYTES: usize = 80;
const EVENT_BYTES: usize = 24;
const LINK_BYTES: usize = 36;

/// The rows that a viewer shows (spans and events), and a bound on their encoded bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub rows: usize,
    pub bytes: usize,
}

impl Size {
    pub fn is_within(self, limit: Self) -> bool {
        self.rows <= limit.rows && self.bytes <= limit.bytes
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, bytes: self.bytes + other.bytes }
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

#[derive(Clone, Default)]
pub struct Attributes {
    pub list: Vec<KeyValue>,
    pub dropped: u32,
    bytes: usize,
}

impl Attributes {
    pub fn with_capacity(count: usize) -> Self {
        Self { list: Vec::with_capacity(count), ..Self::default() }
    }

    pub fn text(&mut self, key: impl Into<Key>, text: &str) {
        let text = clipped(text, MAX_VALUE_BYTES);
        self.push(text.len() + 1, KeyValue::new(key, text));
    }

    /// A fixed text, which is not copied.
    pub fn word(&mut self, key: &'static str, word: &'static str) {
        self.push(word.len() + 1, KeyValue::new(key, word));
    }

    /// OTLP's integers are signed, so a number past them becomes text.
    pub fn number(&mut self, key: impl Into<Key>, number: impl Into<i128>) {
        let number = number.into();
        match i64::try_from(number) {
            Ok(fits) => {
                let bytes = prost::encoding::encoded_len_varint(fits.cast_unsigned());
                self.push(bytes, KeyValue::new(key, fits));
            }
            Err(_) => self.text(key, &number.to_string()),
        }
    }

    /// Adds the number if there is one.
    pub fn known(&mut self, key: &'static str, number: Option<impl Into<i128>>) {
        if let Some(number) = number {
            self.number(key, number);
        }
    }

    /// JSON has no infinity and no NaN, so those become text.
    pub fn real(&mut self, key: impl Into<Key>, number: f64) {
        if number.is_finite() {
            self.push(8, KeyValue::new(key, number));
        } else {
            self.text(key, &number.to_string());
        }
    }

    pub fn flag(&mut self, key: &'static str) {
        self.push(1, KeyValue::new(key, true));
    }

    /// Returns times that are valid for a span. Damaged ones are also kept in attributes.
    pub fn times(&mut self, recorded: Interval, damage: Option<Damage>) -> Interval {
        let Some(damage) = damage else { return recorded.forward() };
        self.word("rocspan.damage", damage.as_str());
        self.number("rocspan.recorded.start_ns", recorded.start);
        self.number("rocspan.recorded.end_ns", recorded.end);
        if damage == Damage::NoStart { Interval::at(recorded.end) } else { recorded.forward() }
    }

    fn push(&mut self, value_bytes: usize, attribute: KeyValue) {
        let content = attribute.key.as_str().len() + value_bytes;
        let bytes = content + if content < 120 { 7 } else { 15 };
        if self.bytes + bytes > MAX_ATTRIBUTE_BYTES {
            self.dropped += 1;
        } else {
            self.bytes += bytes;
            self.list.push(attribute);
        }
    }
}

/// A span's event, before it has a wall-clock time.
#[derive(Clone)]
pub struct Moment {
    pub name: String,
    pub time: Nanos,
    pub attributes: Attributes,
    /// How many records with an interval it stands for.
    pub records: u64,
}

impl Moment {
    pub fn new(name: &str, time: Nanos, attributes: Attributes) -> Self {
        Self { name: clipped(name, MAX_NAME_BYTES), time, attributes, records: 0 }
    }

    pub fn standing_for(self, records: u64) -> Self {
        Self { records, ..self }
    }

    pub fn size(&self) -> Size {
        Size { rows: 1, bytes: EVENT_BYTES + self.name.len() + self.attributes.bytes }
    }
}

/// What a span stands for. With its part's seed, this gives its ID.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Root,
    Record(RecordId),
    /// A copy of the call that launched this record, where the call itself is in another part.
    LaunchOf(RecordId),
}

/// A span before it has a trace, IDs and wall-clock times.
#[derive(Clone, Default)]
pub struct Draft {
    pub role: Role,
    /// The call that it is under, if any.
    pub parent: Option<Role>,
    pub name: String,
    pub time: Interval,
    pub attributes: Attributes,
    pub events: Vec<Moment>,
    pub links: Vec<SpanContext>,
    pub failed: bool,
    /// A kernel's dispatch, by which its samples are found.
    pub dispatch: Option<u64>,
    /// The record that an observer is to be shown.
    pub observed: Option<Box<Record>>,
    /// How many records with an interval it stands for, apart from its events.
    pub records: u64,
}

impl Draft {
    pub fn new(role: Role, name: &str, time: Interval, attributes: Attributes) -> Self {
        Self::shortened(role, [name, name], time, attributes)
    }

    /// For a name such as `step 17`. Back ends make a series of metrics for each span name.
    pub fn without_numbers(role: Role, name: &str, time: Interval, attributes: Attributes) -> Self {
        Self::shortened(role, [&without_numbers(name), name], time, attributes)
    }

    fn shortened(
        role: Role,
        [name, full_name]: [&str; 2],
        time: Interval,
        mut attributes: Attributes,
    ) -> Self {
        if name.len() > MAX_NAME_BYTES || name != full_name {
            attributes.text("rocspan.full_name", full_name);
        }
        let name = if name.is_empty() { "(unnamed)".into() } else { clipped(name, MAX_NAME_BYTES) };
        let records = matches!(role, Role::Record(_)).into();
        Self { role, name, time, attributes, records, ..Self::default() }
    }

    pub fn size(&self) -> Size {
        let bytes = self.name.len() + self.attributes.bytes + self.links.len() * LINK_BYTES;
        let own = Size { rows: 1, bytes: SPAN_BYTES + bytes };
        self.events.iter().map(Moment::size).fold(own, Size::add)
    }
}

/// Spans that go into one trace together, and events for the range that they are in.
#[derive(Default)]
pub struct Unit {
    pub range: Option<RecordId>,
    pub spans: Vec<Draft>,
    pub events: Vec<Moment>,
}

impl Unit {
    pub fn size(&self) -> Size {
        let sizes = self.spans.iter().map(Draft::size).chain(self.events.iter().map(Moment::size));
        sizes.fold(Size::default(), Size::add)
    }
}

fn clipped(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes - '…'.len_utf8())])
}
