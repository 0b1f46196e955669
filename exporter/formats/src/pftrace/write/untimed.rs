//! Lists of what has no time. Perfetto needs one, so they stand at the start of their process.

use rocspan_collector::record::{Operation, SideContent, SideFile, Work};
use rocspan_protos::track_event::Type;

use super::details;
use super::process::{ProcessWriter, Shared};
use super::tracks::Topic;

impl ProcessWriter {
    pub fn untimed_kernel(&mut self, work: &Work, shared: &mut Shared) {
        let Operation::Kernel(kernel) = &work.operation else { return };
        let (name, packets) = (shared.kernel_names.get(&kernel.name), &mut shared.packets);
        let slot = self.tracks.for_point(&Topic::UntimedKernels, packets);
        let mut entry = packets.event(Type::SliceBegin, slot).named("untimed_kernel", &name.short);
        details::work(&mut entry, work, &name.short, &name.full);
        details::correlation(&mut entry, work.correlation);
        entry.at(self.start);
        packets.event(Type::SliceEnd, slot).at(self.start);
    }

    pub fn side_file(&mut self, file: &SideFile, shared: &mut Shared) {
        let packets = &mut shared.packets;
        let slot = self.tracks.for_point(&Topic::SideFiles, packets);
        let mut entry = packets.event(Type::SliceBegin, slot).named("file", &file.name);
        entry.int("bytes", file.bytes);
        match file.content {
            SideContent::RawThreadTrace { dispatch_id, engine } => {
                entry.int("dispatch_id", Some(dispatch_id));
                entry.int("engine", Some(engine));
            }
            SideContent::CodeObject { id } => entry.int("code_object_id", Some(id)),
        }
        entry.at(self.start);
        packets.event(Type::SliceEnd, slot).at(self.start);
    }
}
