//! Functions that `build.rs` has the linker put in front of librdkafka's own, on Linux. They do two
//! things for which it has no setting, and are written against the version that `Cargo.toml` pins.
//!
//! **No abort on a corrupt batch.** librdkafka reports a batch that fails its checksum, but then
//! skips to the wrong place (see the FIXME in its `rd_kafka_msgset_reader_v2`) and takes the bytes
//! there for the next batch. If they look like a message of the old format with a size under four,
//! it asks for a slice of negative length, and an assertion fails.
//!
//! **A bound on what one reply unpacks to.** librdkafka unpacks a whole reply before it looks at
//! its queue's limit, and a megabyte can hold gigabytes. So once a reply has filled its room, the
//! rest is made to look cut off, as a broker cuts off the last batch, and is fetched again.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;

/// What librdkafka allocates for each record, besides its bytes.
const RECORD_OVERHEAD_BYTES: usize = 320;

thread_local! {
    // Each broker has a thread of its own, with one fetch under way.
    static REPLY: Cell<*mut c_void> = const { Cell::new(ptr::null_mut()) };
    static UNPACKED_BYTES: Cell<usize> = const { Cell::new(0) };
}

unsafe extern "C" {
    fn __real_rd_kafka_broker_fetch_toppars(broker: *mut c_void, now: i64) -> c_int;
    fn __real_rd_kafka_buf_new_shadow(
        bytes: *const c_void,
        length: usize,
        free: *const c_void,
    ) -> *mut c_void;
    fn __real_rd_slice_narrow_copy_relative(
        whole: *mut c_void,
        part: *mut c_void,
        length: usize,
    ) -> c_int;
    fn rd_slice_read(slice: *mut c_void, to: *mut u8, length: usize) -> usize;
    fn rd_slice_reader(slice: *mut c_void, next: *mut *const c_void) -> usize;
}

/// Sends a fetch.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_broker_fetch_toppars(broker: *mut c_void, now: i64) -> c_int {
    REPLY.set(ptr::null_mut());
    UNPACKED_BYTES.set(0);
    // SAFETY: these are the arguments that librdkafka gave for this very function.
    unsafe { __real_rd_kafka_broker_fetch_toppars(broker, now) }
}

/// Takes over a batch that was just unpacked.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_buf_new_shadow(
    bytes: *const c_void,
    length: usize,
    free: *const c_void,
) -> *mut c_void {
    UNPACKED_BYTES.set(UNPACKED_BYTES.get().saturating_add(length));
    // SAFETY: as above.
    unsafe { __real_rd_kafka_buf_new_shadow(bytes, length, free) }
}

/// Marks off a batch for its checksum, which is the first thing done with each.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_slice_narrow_copy_relative(
    whole: *mut c_void,
    part: *mut c_void,
    length: usize,
) -> c_int {
    const DOES_NOT_FIT: c_int = 0;
    if REPLY.get().is_null() {
        REPLY.set(whole);
    }
    // In the old format messages lie within a batch, and those must all be read.
    let is_full =
        whole == REPLY.get() && UNPACKED_BYTES.get() > tallyfold::services::kafka::reply_room();
    // A slice is five words.
    let (mut head, mut copy) = ([0; 40], [0_usize; 16]);
    let copy = copy.as_mut_ptr().cast();
    // SAFETY: `whole` is a valid slice that only this thread uses, and each call checks its bounds.
    unsafe {
        if is_full || length.cast_signed() < 0 {
            // The next partition's records are read from where this leaves off.
            while rd_slice_reader(whole, &mut ptr::null()) > 0 {}
            return DOES_NOT_FIT;
        }
        if __real_rd_slice_narrow_copy_relative(whole, copy, head.len()) != DOES_NOT_FIT {
            rd_slice_read(copy, head.as_mut_ptr(), head.len());
        }
        UNPACKED_BYTES
            .set(UNPACKED_BYTES.get().saturating_add(records_in(&head) * RECORD_OVERHEAD_BYTES));
        __real_rd_slice_narrow_copy_relative(whole, part, length)
    }
}

/// From what follows a batch's checksum. In the old format it comes out small.
fn records_in(head: &[u8; 40]) -> usize {
    let int_at = |at: usize| i32::from_be_bytes(*head[at..].first_chunk().expect("is within it"));
    let (last_offset_delta, count) = (int_at(2), int_at(36));
    if head[0] == 0 { count.min(last_offset_delta.saturating_add(1)).max(1) as usize } else { 1 }
}
