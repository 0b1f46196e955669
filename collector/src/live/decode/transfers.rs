//! What the name and the arguments of a copy or fill say about it.

use std::ops::Range;

use rocspan_wire::functions::HipFunction;
use rocspan_wire::roles::Role;

use super::calls::number;
use crate::record::Correlation;

/// `hipMemcpyDeviceToDeviceNoCU`.
const COPY_WITHOUT_KERNEL: u64 = 1024;

/// The copy or fill that a call asked for.
pub struct TransferRequest {
    pub correlation: Correlation,
    /// How many engine copies and kernels HIP has made of it.
    pub parts: u32,
    pub fills: bool,
    pub bytes: Option<u64>,
    /// The source and the destination.
    pub sides: [Side; 2],
}

pub struct Side {
    pub address: Option<u64>,
    /// What the function's name or its `kind` argument says, if either does.
    pub declared_on_device: Option<bool>,
    /// The node whose memory HSA says it is.
    pub owner: u32,
}

/// A function that asks for one copy or fill. The ranges are places among its arguments' bytes.
pub struct Transferring {
    fills: bool,
    element_bytes: u64,
    /// The arguments whose product is the count of elements, if it has such.
    factors: Option<Vec<Range<usize>>>,
    kind: Option<Range<usize>>,
    addresses: [Option<usize>; 2],
    /// Whether its name says that the source, and the destination, is on a device.
    by_name: [Option<bool>; 2],
}

impl Transferring {
    pub fn of(function: HipFunction<&str>) -> Option<Self> {
        let role = Some(function.role()).filter(|role| role.is_one_transfer())?;
        let place = |name| {
            let argument = function.arguments().find(|argument| argument.name == name)?;
            Some(argument.offset..argument.offset + argument.kind.bytes())
        };
        let named = |words: &[&str]| words.iter().any(|word| function.name.contains(word));
        let count = ["sizeBytes", "size", "ByteCount", "count"].into_iter().find_map(place);
        let by_name =
            |device: &[&str], host| (named(device) || named(&[host])).then(|| named(device));
        Some(Self {
            fills: matches!(role, Role::Fill | Role::AsyncFill),
            element_bytes: if named(&["D32"]) { 4 } else { 1 + u64::from(named(&["D16"])) },
            factors: count
                .map(|it| vec![it])
                .or_else(|| Some(vec![place("width")?, place("height")?])),
            kind: place("kind"),
            addresses: function.addresses(),
            by_name: [
                by_name(&["Dto", "Ato", "From", "Peer", "ArrayTo"], "Hto"),
                by_name(&["toD", "toA", "To", "Peer"], "toH"),
            ],
        })
    }

    /// `bytes` must hold all its arguments.
    pub fn request(&self, bytes: &[u8]) -> TransferRequest {
        let value = |place: &Range<usize>| number(&bytes[place.clone()]);
        let by_kind = match self.kind.as_ref().map(value) {
            Some(kind @ 0..4) => [Some(kind & 2 != 0), Some(kind & 1 != 0)],
            Some(COPY_WITHOUT_KERNEL) => [Some(true); 2],
            _ => [None; 2],
        };
        let sides = [0, 1].map(|side| Side {
            address: self.addresses[side].map(|at| value(&(at..at + 8))),
            declared_on_device: self.by_name[side].or(by_kind[side]),
            owner: 0,
        });
        let factors = self.factors.as_ref().map(|all| all.iter().map(value));
        let bytes = factors.and_then(|mut all| all.try_fold(self.element_bytes, u64::checked_mul));
        TransferRequest { correlation: 0, parts: 0, fills: self.fills, bytes, sides }
    }
}
