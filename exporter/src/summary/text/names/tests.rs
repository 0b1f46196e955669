use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::summary::harmless;

fn of(kind: fn(String) -> Name, names: &[&str], room: usize) -> Vec<String> {
    labels(&names.iter().map(|name| kind(name.to_string())).collect::<Vec<_>>(), room)
}

fn torch(width: u32, data_type: &str) -> String {
    format!(
        "void at::native::vectorized_elementwise_kernel<{width}, at::native::AUnaryFunctor<\
         {data_type}, at::native::MulFunctor<float> >, std::array<char*, 2ul> >(int)"
    )
}

fn tensile(setting: &str) -> String {
    format!("Cijk_Ailk_Bljk_BBS_BH_UserArgs_MT256x256x64_MI16x16x1_SN_{setting}_WS64_WG64_4_1")
}

#[test]
fn names_that_fit_stay() {
    assert_eq!(of(Name::Kernel, &["void a::b<int>(int*)", "c"], 30), ["a::b<int>", "c"]);
}

#[test]
fn a_name_alone_keeps_its_telling_part() {
    assert_eq!(of(Name::Kernel, &[&torch(4, "float")], 30), ["vectorized_element…MulFunctor…"]);
    assert_eq!(of(Name::Kernel, &[&tensile("SK0")], 30), ["Cijk_Ailk_Bljk_B…MT256x256x64…"]);
}

#[test]
fn kernels_show_their_data_types_before_other_differences() {
    assert_eq!(
        of(Name::Kernel, &[&torch(4, "float"), &torch(8, "c10::Half")], 30),
        ["vectorized_e…float…MulFunctor…", "vectorized_el…Half…MulFunctor…"]
    );
}

#[test]
fn names_that_would_be_cut_alike_show_where_they_differ() {
    assert_eq!(
        of(Name::Kernel, &[&tensile("SK0"), &tensile("SK3")], 30),
        ["Cijk_Ailk_Bl…MT256x256x64…SK0…", "Cijk_Ailk_Bl…MT256x256x64…SK3…"]
    );
    assert_eq!(of(Name::Kernel, &["f(float*)", "f(int*)"], 30), ["f…float", "f…int"]);
    let shapes =
        ["128", "256"].map(|it| format!("aten::addmm [[10],[],[],[{it},64],[64,10],[],[]]"));
    let found = of(Name::Plain, &[&shapes[0], &shapes[1]], 24);
    assert_eq!(found, ["aten::addmm [[1…128,64]…", "aten::addmm [[1…256,64]…"]);
}

#[test]
fn numbers_are_the_last_resort() {
    let found = of(Name::Plain, &["a\x01", "a\x02", "a\x01", "b", "b ", "b #2", "b\u{200b}"], 30);
    assert_eq!(found[..3], ["a\u{fffd}", "a\u{fffd} #2", "a\u{fffd}"]);
    assert_eq!(found[3..], ["b", "b  #2", "b #2", "b\u{200b} #3"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn labels_fit_and_are_equal_only_for_equal_names(
        stem in "(k<|AddFunctor|_MT8x8x8_|float|a::|漢|é|, |[>() …]){0,16}",
        edits in prop::collection::vec((0..80usize, "[ab1 漢\x1b\u{200b}\u{fe0f}]{0,2}", any::<bool>()), 1..20),
        room in 6..50usize,
    ) {
        let names = edits.iter().map(|(at, edit, is_kernel)| {
            let (before, after) = stem.split_at(stem.floor_char_boundary(*at));
            (if *is_kernel { Name::Kernel } else { Name::Plain })([before, edit, after].concat())
        });
        let names: Vec<_> = names.collect();
        let labels = labels(&names, room);
        for (name, label) in names.iter().zip(&labels) {
            prop_assert!(measure_text_width(label) <= room, "{label}");
            prop_assert_eq!(&harmless(label), label);
            for (other_name, other) in names.iter().zip(&labels) {
                prop_assert_eq!(name.text() == other_name.text(), look(label) == look(other));
            }
        }
    }
}
