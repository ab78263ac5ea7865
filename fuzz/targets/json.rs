#![no_main]

use std::cell::RefCell;

use tallyfold_fuzz::{Subject, core::decode::Format};

thread_local! {
    static SUBJECT: RefCell<Subject> = Subject::new(Format::Json, None).into();
}

// The input is a record, and so is each of its lines. One that follows others must read as it does
// when it comes first. New decoders take long to make, so only some inputs are tried for that.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let events = || input.split(|byte| *byte == b'\n').take(4).chain([input]);
    SUBJECT.with_borrow_mut(|subject| {
        if !input.len().is_multiple_of(16) {
            return drop(subject.check(input));
        }
        let alone = events().map(|event| {
            subject.forget();
            subject.check(event)
        });
        let alone: Vec<_> = alone.collect();
        for (event, expected) in events().zip(alone) {
            assert_eq!(subject.check(event), expected);
        }
    });
});
