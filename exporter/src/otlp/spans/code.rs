//! The line that launched work, as `code.*`.

use rocspan_collector::record::{Line, Stack, Work};

use super::draft::Attributes;

pub fn add(attributes: &mut Attributes, work: &Work) {
    if let Some(Line { file, line, function }) = work.context.stack.as_ref().and_then(Stack::line) {
        attributes.text("code.file.path", file);
        attributes.number("code.line.number", line);
        attributes.text("code.function.name", function);
    }
}
