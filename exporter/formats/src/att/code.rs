//! `code.json`: the instructions that waves refer to by their row.

use rocspan_collector::record::{Instruction, Interner, Text};
use serde::Deserialize;
use serde_json::Value;

use super::rows::list;
use crate::import::json::{Read, Walker, Whole};

#[derive(Default)]
pub struct Code {
    /// Each with the name of the function that it is in. A row that names one is `None`.
    rows: Vec<Option<(Instruction, Text)>>,
}

impl Code {
    /// Rows have had 8, 10 and 13 cells, and agree on the first six.
    pub fn read(&mut self, walker: &mut Walker) -> Read {
        let (mut texts, mut function) = (Interner::default(), Text::default());
        walker.object(|walker, key| {
            if key != "code" {
                return walker.skip();
            }
            list(walker, |walker| {
                let cells: Vec<Value> = walker.value()?;
                let text = |cell: usize| cells.get(cell).and_then(Value::as_str).map(str::trim);
                let number = |cell: usize| Some(<Whole>::deserialize(cells.get(cell)?).ok()?.0);
                let isa = text(0).ok_or("a row of code does not start with an instruction")?;
                if let Some(name) = isa.strip_prefix(';') {
                    function = name.trim().into();
                    self.rows.push(None);
                    return Ok(());
                }
                let instruction = Instruction {
                    text: texts.intern(isa),
                    source_line: text(3).filter(|it| !it.is_empty()).map(|it| texts.intern(it)),
                    location: number(4).zip(number(5)),
                    ..Instruction::default()
                };
                self.rows.push(Some((instruction, function.clone())));
                Ok(())
            })
        })
    }

    /// The decoder gives row 0 to an instruction whose address it could not follow.
    pub fn get(&self, row: u64) -> Option<&(Instruction, Text)> {
        self.rows.get(usize::try_from(row).ok()?)?.as_ref()
    }
}
