//! What a slice of ours gets so as to be read as one of rocprofv3's. It is all worked out from
//! the record, and none of it is read back.

use foldhash::HashMap;
use rocspan_collector::record::{AgentId, AgentKind, Direction, Record, Text};

use super::{
    AGENT, AGENT_TYPE, ANCESTOR, BEGIN, COPY_BYTES, DURATION, END, ENDS, GRID_SIZE, KIND,
    OPERATION, QUEUE, SPELLING, WORKGROUP_SIZE,
};
use crate::pftrace::encoder::{Draft, Value};
use crate::pftrace::schema::names::Names;
use crate::pftrace::schema::{gpu, host};
use crate::rocprofv3::rows::{Dispatch, Head, Row, Rows};
use crate::rocprofv3::{NameForm, Style, vocabulary};

/// Those of one process's latest record. The default has none for any.
#[derive(Default)]
pub struct Additions {
    of_process: Option<Box<Described>>,
    /// What its slice is called, if that is not what we call it.
    pub name: Option<Text>,
    numbers: Vec<(&'static str, u64)>,
    texts: Vec<(&'static str, Text)>,
}

struct Described {
    style: Style,
    rows: Rows,
    agents: HashMap<AgentId, Label>,
}

struct Label {
    word: &'static str,
    number: u32,
    /// The two, with a hyphen.
    text: Text,
    kind: AgentKind,
}

impl Label {
    fn new((word, number): (&'static str, u32), kind: AgentKind) -> Self {
        Self { word, number, text: format!("{word}-{number}").as_str().into(), kind }
    }
}

impl Described {
    /// An agent that was never introduced has only its ID.
    fn agent(agents: &mut HashMap<AgentId, Label>, id: AgentId) -> &Label {
        agents.entry(id).or_insert_with(|| Label::new(("Agent", id.0), AgentKind::Gpu))
    }
}

impl Additions {
    pub fn new(style: Style) -> Self {
        let described = Described { style, rows: Rows::new(style), agents: HashMap::default() };
        Self { of_process: Some(Box::new(described)), ..Self::default() }
    }

    /// Turns to the process's next record. A range that comes without its end gets them with that.
    #[inline]
    pub fn take(&mut self, record: &Record, names: &mut Names) {
        if let Some(mut process) = self.of_process.take() {
            self.name = None;
            self.numbers.clear();
            self.texts.clear();
            self.describe(record, &mut process, names);
            self.of_process = Some(process);
        }
    }

    #[inline]
    pub fn write(&self, event: &mut Draft<'_>) {
        self.texts.iter().for_each(|(name, text)| event.arg(name, Value::Text(text)));
        self.numbers.iter().for_each(|(name, number)| event.arg(name, Value::Int(*number)));
    }

    /// The name of the track of a hardware counter.
    pub fn counter_track(&mut self, agent: AgentId, counter: &Text) -> Text {
        let Some(process) = &mut self.of_process else { return counter.clone() };
        let Label { word, number, .. } = Described::agent(&mut process.agents, agent);
        format!("{word} [{number}] PMC {counter}").as_str().into()
    }

    fn describe(&mut self, record: &Record, process: &mut Described, names: &mut Names) {
        let Described { style, rows, agents } = process;
        let head = match rows.of(record, &mut names.kernels) {
            Some(Row::Agent(agent)) => {
                agents.insert(agent.id, Label::new(style.agent(agent), agent.kind));
                return;
            }
            Some(Row::Call { head, kind, call, .. }) => {
                let (library, words) = (call.domain.library(), SPELLING.categories);
                if !call.domain.is_hip() && words.meant(words.written(library)) != library {
                    self.texts.push((host::LIBRARY, library.into()));
                }
                self.number(KIND, vocabulary::kind_number(&kind));
                // The SDK's numbers for functions differ from one release to the next.
                self.texts.push((OPERATION, call.name.clone()));
                self.on_thread(head)
            }
            Some(Row::Marker { head, operation, .. }) => {
                self.operation(vocabulary::MARKER, operation);
                self.on_thread(head)
            }
            Some(Row::Dispatch(dispatch)) => {
                self.dispatch(&dispatch, style.kernel_names);
                let Label { text, kind, .. } = Described::agent(agents, dispatch.placement.agent);
                self.texts.push((AGENT, text.clone()));
                let (head, kind) = (dispatch.head, vocabulary::agent_type(*kind));
                self.texts.push((AGENT_TYPE, names.fixed(kind).clone()));
                head
            }
            Some(Row::Copy { head, copy, .. }) => {
                let direction = vocabulary::direction(copy.direction);
                self.name =
                    (copy.direction != Direction::Fill).then(|| names.fixed(direction).clone());
                self.operation(vocabulary::COPY, direction);
                for (name, end) in ENDS.into_iter().zip([copy.source, copy.destination]) {
                    self.texts
                        .extend(end.map(|id| (name, Described::agent(agents, id).text.clone())));
                }
                self.number(COPY_BYTES, copy.bytes);
                head
            }
            Some(Row::Memory { head, memory }) => {
                let (kind, operation) = vocabulary::memory(memory);
                self.operation(kind, operation);
                head
            }
            _ => return,
        };
        // Last, since they differ in every slice.
        let time = head.time;
        self.numbers.extend([(DURATION, time.duration()), (BEGIN, time.start), (END, time.end)]);
    }

    fn number(&mut self, name: &'static str, number: Option<u64>) {
        self.numbers.extend(number.map(|number| (name, number)));
    }

    fn operation(&mut self, kind: &str, operation: &str) {
        self.number(KIND, vocabulary::kind_number(kind));
        self.number(OPERATION, vocabulary::operation_number(kind, operation));
    }

    fn on_thread(&mut self, head: Head) -> Head {
        self.numbers.extend([(gpu::THREAD_ID, head.thread.into()), (ANCESTOR, head.ancestor)]);
        head
    }

    fn dispatch(&mut self, dispatch: &Dispatch<'_>, form: NameForm) {
        let Dispatch { kernel, shown, placement, .. } = dispatch;
        self.name = Some(match form {
            NameForm::Demangled if !shown.is_renamed => {
                vocabulary::descriptor(&shown.text).as_str().into()
            }
            _ => shown.text.clone(),
        });
        let product = |axes: [u64; 3]| axes.into_iter().fold(1, u64::saturating_mul);
        self.number(KIND, vocabulary::kind_number(vocabulary::KERNEL));
        self.number(QUEUE, placement.queue.map(|queue| queue.saturating_sub(1)));
        self.number(WORKGROUP_SIZE, kernel.workgroup.map(|axes| product(axes.map(u64::from))));
        self.number(GRID_SIZE, kernel.grid.map(product));
    }
}
