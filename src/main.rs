//! The `tallyfold` command.

/// It also replaces C's `malloc`, which librdkafka calls for every message.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// It links only with the option that `build.rs` gives the binary.
#[cfg(target_os = "linux")]
#[path = "services/kafka/raw/wrapped.rs"]
mod wrapped;

fn main() -> std::process::ExitCode {
    // By default freed memory is kept for seconds, on top of the budgets.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 50);
    tallyfold::cli::main()
}
