//! Has the linker put `src/kafka/raw/corrupt_batch.rs` in front of one function of librdkafka.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-bins=-Wl,--wrap=rd_slice_narrow_copy_relative");
    }
}
