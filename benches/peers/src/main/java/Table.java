import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.postgresql.PGConnection;

/** A PostgreSQL table of totals, and a view of it that has the columns that the harness checks. */
record Table(String view, List<Column> columns) {
  enum Merge { KEY, SUM, MAX, LATEST }

  /** {@code from} is SQL over a {@link Key}'s parts and a row's three cells: a, b and c. */
  record Column(String name, String type, Merge merge, String from) {}

  record Key(long day, long number, String text) {}

  static final Column DAY = new Column("bucket", "int8", Merge.KEY, "day");

  static Column text(String name) {
    return new Column(name, "text COLLATE \"C\"", Merge.KEY, "text");
  }

  static Connection connect() throws SQLException {
    return DriverManager.getConnection(System.getProperty("database"));
  }

  String name() {
    return view + "_rows";
  }

  /** The same table with a row for each partition; the view adds them up. */
  Table ofPartition(int partition) {
    var column = new Column("part", "int", Merge.KEY, String.valueOf(partition));
    return new Table(view, Stream.concat(columns.stream(), Stream.of(column)).toList());
  }

  void create(Connection database) throws SQLException {
    Predicate<Column> shown = column -> !column.name.equals("part");
    String select = list(shown, column -> switch (column.merge) {
      case KEY -> column == DAY ? "date 'epoch' + bucket::int" : column.name;
      case SUM -> "sum(" + column.name + ")";
      case MAX, LATEST -> "max(" + column.name + ")";
    } + " AS " + column.name);
    database.createStatement().execute("""
        CREATE TABLE %s (%s, PRIMARY KEY (%s)) WITH (fillfactor = 50);
        CREATE VIEW %s AS SELECT %s FROM %1$s GROUP BY %s"""
        .formatted(name(), list(column -> column.name + " " + column.type), keys(), view, select,
            list(shown.and(column -> column.merge == Merge.KEY), Column::name)));
  }

  /** Merges the rows into the stored ones, or replaces those. Empties {@code rows}. */
  void upsert(Connection database, Map<Key, long[]> rows, boolean replace) throws SQLException {
    if (rows.isEmpty()) return;
    String set = list(column -> column.merge != Merge.KEY, column ->
        ("%s = " + (replace ? "excluded.%1$s" : switch (column.merge) {
          case SUM -> "t.%1$s + excluded.%1$s";
          case MAX -> "greatest(t.%1$s, excluded.%1$s)";
          default -> "CASE WHEN excluded.ts >= t.ts THEN excluded.%1$s ELSE t.%1$s END";
        })).formatted(column.name));
    String sql = """
        INSERT INTO %s AS t SELECT %s FROM unnest(?, ?, ?, ?, ?, ?) AS u(day, number, a, b, c, text)
        ON CONFLICT (%s) DO UPDATE SET %s""".formatted(name(), list(Column::from), keys(), set);
    var numbers = new long[5][rows.size()];
    var texts = new String[rows.size()];
    int at = 0;
    for (var row : rows.entrySet()) {
      numbers[0][at] = row.getKey().day;
      numbers[1][at] = row.getKey().number;
      for (int cell = 0; cell < 3; cell++) numbers[2 + cell][at] = row.getValue()[cell];
      texts[at++] = row.getKey().text;
    }
    var postgres = database.unwrap(PGConnection.class);
    try (var upsert = database.prepareStatement(sql)) {
      for (int i = 0; i < 5; i++) upsert.setArray(i + 1, postgres.createArrayOf("int8", numbers[i]));
      upsert.setArray(6, postgres.createArrayOf("text", texts));
      upsert.execute();
    }
    rows.clear();
  }

  String keys() {
    return list(column -> column.merge == Merge.KEY, Column::name);
  }

  String list(Function<Column, String> text) {
    return list(column -> true, text);
  }

  private String list(Predicate<Column> which, Function<Column, String> text) {
    return columns.stream().filter(which).map(text).collect(Collectors.joining(", "));
  }
}
