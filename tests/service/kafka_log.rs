//! What a Kafka log holds besides plain records.

use crate::support::*;

#[test]
fn only_committed_transactions_count_and_lag_reaches_zero() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let service = setup.config.start();
    setup.topic.send_in_transaction((0..50).map(usage))(true);
    setup.topic.send_in_transaction((50..100).map(usage))(false);
    setup.assert_exact();

    // Nothing behind an open transaction may be skipped.
    let end_open = setup.topic.send_in_transaction((100..150).map(usage));
    setup.topic.send_in_transaction((150..200).map(usage))(true);
    end_open(true);
    setup.topic.send_in_transaction((200..250).map(usage))(false);

    // Each partition has half of the records, and a marker of each transaction.
    wait_until("offsets past the last marker", || setup.next_offsets("daily") == [130, 130]);
    setup.assert_exact();
    service.wait_for_metric("tallyfold_lag_offsets", |lag| lag == 0.0);
    wait_until("Kafka's offsets", || {
        setup.topic.committed_offsets(setup.config.group()) == [Some(130); 2]
    });
    service.stop();
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn until_caught_up_stops_short_of_an_open_transaction() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.send(20);
    let end = setup.topic.send_in_transaction((20..40).map(usage));
    setup.config.catch_up();
    setup.assert_exact();
    end(true);
    wait_until("the transaction's marker", || setup.topic.end_offsets() == [41]);
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn batches_of_every_compression_count() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        setup.topic.use_producer(&[("compression.type", codec)]);
        setup.send(200);
    }
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn tombstones_and_empty_payloads_alone_in_a_flush_move_the_offset() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let _service = setup.config.start();
    for event in [Event::tombstone("gone"), Event::bad("", ""), usage(0), Event::tombstone("gone")]
    {
        setup.topic.send([event]);
        setup.assert_exact();
        assert_eq!(setup.next_offsets("daily"), setup.topic.end_offsets());
    }
}

#[test]
fn a_compacted_topic_counts_what_it_still_holds_and_marks_it_partial() {
    let compacted =
        [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let topic = Topic::named(&setting("KAFKA"), &unique_name(), 1, &compacted);
    let setup = Setup::of(topic, Database::new(Engine::Postgres), USAGE);
    setup.topic.send((0..100).map(|n| usage(n).key(&format!("key-{}", n % 10)).timestamp(1)));
    // The newest segment is never compacted.
    setup.topic.send([usage(100).key("last").timestamp(1000)]);
    wait_until("compaction", || setup.topic.first_record_offset(0) == 90);
    setup.topic.revise(|sent| sent.retain(|sent| sent.offset >= 90));

    setup.config.catch_up();
    setup.assert_exact();
    assert_eq!(
        setup.database.number("SELECT count(*) FROM tallyfold_buckets WHERE NOT partial"),
        0
    );
}

/// Catches up through a proxy that damages the batch after `before` events, and then without it.
fn read_damaged_batch(before: usize) -> Outcome {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.send(before);
    let mut fields = usage(0).fields();
    fields["customer"] = "fragile".into();
    setup.topic.send([Event::json(fields)]);
    setup.send(20);
    let proxy = Proxy::to_broker(&setup.topic);
    proxy.set(Fault::Damage("fragile"));
    let outcome = setup.config.with_brokers(&proxy.address).run(&["run", "--until-caught-up"]);
    assert!(setup.events_read("daily") <= before);

    setup.config.catch_up();
    setup.assert_exact();
    outcome
}

#[test]
fn a_batch_that_fails_its_checksum_is_neither_counted_nor_skipped() {
    read_damaged_batch(0).exits(1).says(&["daily", "corrupt"]);
    // Behind another batch of the same fetch, librdkafka 2.16 loses its place and may abort.
    assert_ne!(read_damaged_batch(20).code, Some(0));
}

/// The seam that the guarantee rests on: after a rewind, nothing from before it arrives, and the
/// partition never falls silent.
#[test]
fn a_reader_that_is_rewound_again_and_again_gives_exactly_what_follows() {
    use tallyfold::decode::Record;
    use tallyfold::kafka::{Reader, Run};

    let setup = Setup::new(Engine::Sqlite, 1, USAGE);
    setup.send(3000);
    let plan = tallyfold::config::load(&setup.config.write()).unwrap();
    let mut reader = Reader::new(&plan.kafka).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let mut from = 0;
        for _ in 0..random.u8(1..4) {
            from = random.i64(0..3000);
            reader.read_from(&setup.topic.name, 0, from).unwrap();
        }
        let mut first = None;
        wait_until("the reader gives a record", || {
            reader.read(|_, _, run| match run {
                Run::Records(records) => first = first.or(Some(records[0].offset())),
                _ => assert!(first.is_some(), "an end or error came before any record"),
            });
            first.is_some()
        });
        assert_eq!(first, Some(from));
    }
}
