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

#[test]
fn a_batch_that_fails_its_checksum_is_neither_counted_nor_skipped() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.send(20);
    let mut fields = usage(0).fields();
    fields["customer"] = "fragile".into();
    setup.topic.send([Event::json(fields)]);
    setup.send(20);
    let proxy = Proxy::to_broker(&setup.topic);
    proxy.set(Fault::Damage("fragile"));
    let outcome = setup.config.with_brokers(&proxy.address).run(&["run", "--until-caught-up"]);
    match outcome.code {
        // librdkafka 2.16 loses its place after a failed checksum, and can abort on what it finds.
        None => outcome.says(&["rd_slice_narrow_copy"]),
        Some(_) => outcome.exits(1).says(&["daily", "corrupt"]),
    };
    assert!(setup.events_read("daily") <= 20);

    setup.config.catch_up();
    setup.assert_exact();
}
