#![no_main]

use std::cell::RefCell;

use tallyfold_fuzz::{Subject, core::decode::Format};

const SCHEMA: &str = include_str!("../../tests/formats/schemas/everything.avsc");

thread_local! {
    static SUBJECT: RefCell<Subject> = Subject::new(Format::Avro, Some(SCHEMA)).into();
}

libfuzzer_sys::fuzz_target!(|payload: &[u8]| {
    SUBJECT.with_borrow_mut(|subject| subject.check(payload));
});
