import java.io.IOException;
import java.util.List;
import java.util.stream.Stream;

/** A workload's tables, and what an event adds to them. The state behind it is each peer's own. */
record Job(List<Table> tables, Fold fold) {
  static final long DAY_MS = 86_400_000;
  static final long CLICK_WINDOW_MS = 10_000;

  interface Fold {
    void add(byte[] event, State state) throws IOException;
  }

  interface State {
    /** The key's three cells, zero at first. */
    long[] row(int table, Table.Key key);

    /** Called once the cells are changed. */
    default void save(int table, Table.Key key, long[] row) {}

    /** Whether the partition has no valid click of this identity in the window. Remembers it. */
    boolean isValidClick(Table.Key identity, long ts);
  }

  static class Call {
    public long ts, bytes;
    public String api_key;
  }

  static class FatCall extends Call {
    public String endpoint;
    public Details geo, client, account;
  }

  static class Details {
    public String country, os, plan;
  }

  static class Click {
    public long ts, banner_id;
    public String user_id;
  }

  static class Playback {
    public long ts, content_id;
    public double position_s;
    public String user_id;
  }

  static Job chosen() throws IOException {
    return switch (System.getProperty("job")) {
      case "clicks" -> clicks();
      case "latest" -> latest();
      case "fat" -> fat();
      default -> usage();
    };
  }

  private static Job usage() throws IOException {
    var decoder = Decoders.calls();
    return new Job(callsBy("api_key"), (event, state) -> {
      Call call = decoder.decode(event);
      count(call, 0, call.api_key, state);
    });
  }

  private static Job fat() {
    var decoder = Decoders.json(FatCall.class);
    return new Job(callsBy("api_key", "endpoint", "country", "os", "plan"), (event, state) -> {
      FatCall call = decoder.decode(event);
      count(call, 0, call.api_key, state);
      count(call, 1, call.endpoint, state);
      count(call, 2, call.geo.country, state);
      count(call, 3, call.client.os, state);
      count(call, 4, call.account.plan, state);
    });
  }

  private static List<Table> callsBy(String... columns) {
    return Stream.of(columns).map(column -> new Table("by_" + column, List.of(
        Table.DAY,
        Table.text(column),
        new Table.Column("calls", "int8", Table.Merge.SUM, "a"),
        new Table.Column("total_bytes", "int8", Table.Merge.SUM, "b"),
        new Table.Column("max_bytes", "int8", Table.Merge.MAX, "c")))).toList();
  }

  private static void count(Call call, int table, String group, State state) {
    var key = new Table.Key(call.ts / DAY_MS, 0, group);
    long[] row = state.row(table, key);
    row[0]++;
    row[1] += call.bytes;
    row[2] = Math.max(row[2], call.bytes);
    state.save(table, key, row);
  }

  private static Job clicks() {
    var decoder = Decoders.json(Click.class);
    var table = new Table("by_banner_id", List.of(
        Table.DAY,
        new Table.Column("banner_id", "int8", Table.Merge.KEY, "number"),
        new Table.Column("clicks", "int8", Table.Merge.SUM, "a"),
        new Table.Column("valid_clicks", "int8", Table.Merge.SUM, "b")));
    return new Job(List.of(table), (event, state) -> {
      Click click = decoder.decode(event);
      var key = new Table.Key(click.ts / DAY_MS, click.banner_id, "");
      long[] row = state.row(0, key);
      row[0]++;
      if (state.isValidClick(new Table.Key(0, click.banner_id, click.user_id), click.ts)) row[1]++;
      state.save(0, key, row);
    });
  }

  private static Job latest() {
    var decoder = Decoders.json(Playback.class);
    var table = new Table("by_user_id", List.of(
        Table.text("user_id"),
        new Table.Column("content_id", "int8", Table.Merge.KEY, "number"),
        new Table.Column("position_s", "float8", Table.Merge.LATEST, "b / 1000::float8"),
        new Table.Column("ts", "int8", Table.Merge.LATEST, "a")));
    return new Job(List.of(table), (event, state) -> {
      Playback playback = decoder.decode(event);
      var key = new Table.Key(0, playback.content_id, playback.user_id);
      long[] row = state.row(0, key);
      if (playback.ts < row[0]) return;
      row[0] = playback.ts;
      row[1] = Math.round(playback.position_s * 1000);
      state.save(0, key, row);
    });
  }
}
