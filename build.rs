//! Has the linker put `src/services/kafka/raw/wrapped.rs` in front of some functions of librdkafka.

const WRAPPED: [&str; 3] =
    ["rd_kafka_broker_fetch_toppars", "rd_kafka_buf_new_shadow", "rd_slice_narrow_copy_relative"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        WRAPPED.iter().for_each(|name| println!("cargo::rustc-link-arg-bins=-Wl,--wrap={name}"));
    }
}
