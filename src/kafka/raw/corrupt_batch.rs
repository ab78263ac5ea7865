//! Keeps librdkafka 2.16 from aborting the process after a batch fails its checksum.
//!
//! It reports that batch, but then skips to the wrong place (see the FIXME in its
//! `rd_kafka_msgset_reader_v2`) and takes the bytes there for the next batch. If they look like a
//! message of the old format with a size under four, it asks for a slice of negative length, and
//! an assertion fails. No setting avoids that, short of checking no checksums. So `build.rs` routes
//! the request through here. A refusal makes librdkafka drop the rest of the partition's reply.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn __real_rd_slice_narrow_copy_relative(
        whole: *const c_void,
        part: *mut c_void,
        length: usize,
    ) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_slice_narrow_copy_relative(
    whole: *const c_void,
    part: *mut c_void,
    length: usize,
) -> c_int {
    const DOES_NOT_FIT: c_int = 0;
    if length.cast_signed() < 0 {
        return DOES_NOT_FIT;
    }
    // SAFETY: these are the arguments that librdkafka gave for this very function.
    unsafe { __real_rd_slice_narrow_copy_relative(whole, part, length) }
}
