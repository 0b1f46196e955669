use proptest::prelude::*;

use super::*;

fn short(recorded: &str) -> String {
    KernelName::new(&recorded.into()).short.to_string()
}

#[test]
fn literals_are_spelled_as_rocm_spells_them() {
    let name = KernelName::new(&"_Z1kILj32ELm7ELln2ELy1ELi5EEvv".into());
    assert_eq!(&*name.short, "k<32u, 7ul, -2l, 1ull, 5>");
}

#[test]
fn plain_names_stay() {
    for name in ["f", "i", "_Znot_mangled", "Cijk_Ailk_Bljk_SB_MT64x64x16", "(odd)", "a)"] {
        assert_eq!(short(name), name);
    }
}

#[test]
fn parameters_and_the_return_type_go() {
    assert_eq!(short("mat_mult(float*, void (*)(int))"), "mat_mult");
    assert_eq!(short("void (anonymous namespace)::scan<(Mode)1>(int*)"), "scan<(Mode)1>");
}

const LAMBDA: &str =
    "(at::TensorIteratorBase&)::{lambda()#1}::operator()() const::{lambda(c10::Half)#1}";

fn telling(full: &str) -> Option<String> {
    let Outline { text, telling, .. } = Outline::new(full);
    telling.map(|part| text[part].into())
}

#[test]
fn scopes_inside_arguments_go_first() {
    let torch = "_ZN2at6native29vectorized_elementwise_kernelILi8ENS0_11FillFunctorIN3c108BFloat16EEESt5arrayIPcLm1EEEEviT0_T1_";
    assert_eq!(
        short(torch),
        "at::native::vectorized_elementwise_kernel<8, FillFunctor<BFloat16>, array<char*, 1ul>>"
    );
}

#[test]
fn a_lambda_is_named_after_its_function() {
    let llvm = "(at::TensorIteratorBase&)::'lambda0'()::operator()() const::'lambda'(c10::Half)";
    for lambda in [LAMBDA, llvm] {
        let name = format!("void at::elementwise_kernel<4, at::native::neg_kernel{lambda}>(int)");
        assert_eq!(short(&name), "at::elementwise_kernel<4, neg_kernel(Half)>");
    }
}

#[test]
fn the_functor_outlasts_its_adapters() {
    let name = format!(
        "at::native::elementwise_kernel_manual_unroll<128, 8, at::gpu_kernel_impl_nocast<\
         at::BinaryFunctor<c10::Half, c10::Half, c10::Half, at::MulFunctor<float> > >{LAMBDA}>"
    );
    assert_eq!(short(&name), "at::native::elementwise_kernel_manual_unroll<…MulFunctor<float>…>");
}

#[test]
fn other_templates_keep_their_first_arguments() {
    let name = short(&format!("void gemm<256, 128, {}1>(int)", "64, ".repeat(50)));
    assert!(name.starts_with("gemm<256, 128, 64, ") && name.ends_with("64, …>"), "{name}");
    assert!(name.len() <= SHORT);
    assert_eq!(short(&format!("a::B<{}int>::run()", "int, ".repeat(50))), "a::B<int, …>::run");
}

#[test]
fn a_tile_among_nested_arguments_stays() {
    let name = format!("ck::gemm<ck::Grid<{}256, 128, 64, 32>, true>", "Row, Column, ".repeat(9));
    assert_eq!(short(&name), "ck::gemm<…256, 128, 64, 32…>");
}

#[test]
fn long_names_without_templates_stay_whole() {
    let tensile = format!("Cijk_Ailk_Bljk_HHS_MT256x256x64_MI16x16x1{}", "_SN".repeat(100));
    assert_eq!(short(&tensile), tensile);
    assert_eq!(telling(&tensile).as_deref(), Some("MT256x256x64"));
}

#[test]
fn only_what_is_applied_is_a_functor() {
    for (name, functor) in [
        (
            "multi_tensor_apply_kernel<TensorListMetadata<2>, OpFunctor<int>, std::plus<int>, int>",
            Some("plus"),
        ),
        ("reduce_kernel<512, ReduceOp<float, MeanOps<float>, unsigned int> >", Some("MeanOps")),
        ("k_bin_bcast<&(op_add(float, float)), float>", Some("op_add")),
        ("elementwise_kernel<4, bfloat16tofloat32_copy>", Some("bfloat16tofloat32_copy")),
        ("batch_norm_kernel<at::native::Var, float>", None),
    ] {
        assert_eq!(telling(name).as_deref(), functor);
    }
}

#[test]
fn huge_names_are_no_trouble() {
    for (open, close) in
        [("a<", ">"), ("a<", ""), ("b, ", ""), ("&(", ")"), ("a::", ""), ("{lambda(", ")}")]
    {
        let name = format!("k<{}x{}>", open.repeat(100_000), close.repeat(100_000));
        assert!(short(&name).len() <= SHORT);
    }
}

proptest! {
    #[test]
    fn any_text_has_an_outline(name in r"(k<|Op|é|::|\{lambda|, |[<>(){}&' ]){0,120}") {
        let Outline { text, telling, .. } = Outline::new(&name);
        prop_assert!(telling.is_none_or(|part| text.get(part).is_some()));
        prop_assert_eq!(short(&name).is_empty(), name.is_empty());
    }
}
