-- Key types at their extremes.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

-- Loads the ascending keys and a NULL into three tables: ranges that start at each key; two ranges that reach from
-- MINVALUE and to MAXVALUE; and a list partition for each key.
CREATE FUNCTION try_keys(type text, keys text[], class text DEFAULT '') RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    last int := cardinality(keys);
    target text;
BEGIN
    EXECUTE format('CREATE TABLE steps (k %1$s) PARTITION BY RANGE (k %2$s);
                    CREATE TABLE ends (k %1$s) PARTITION BY RANGE (k %2$s);
                    CREATE TABLE points (k %1$s) PARTITION BY LIST (k %2$s);
                    CREATE TABLE ends_low PARTITION OF ends FOR VALUES FROM (MINVALUE) TO (%3$L);
                    CREATE TABLE ends_high PARTITION OF ends FOR VALUES FROM (%4$L) TO (MAXVALUE)',
                   type, class, keys[2], keys[last]);
    FOR i IN 1..last LOOP
        EXECUTE format('CREATE TABLE steps_%s PARTITION OF steps FOR VALUES FROM (%L) TO (%s)',
                       i, keys[i], coalesce(quote_literal(keys[i + 1]), 'MAXVALUE'));
        EXECUTE format('CREATE TABLE points_%s PARTITION OF points FOR VALUES IN (%L)', i, keys[i]);
    END LOOP;
    FOREACH target IN ARRAY '{steps, ends, points}'::text[] LOOP
        EXECUTE format('CREATE TABLE %1$s_rest PARTITION OF %1$s DEFAULT', target);
        RETURN NEXT compare(format('INSERT INTO %s SELECT (%L::text[])[id / 2 %% %s]::%s FROM generate_series(1, 500) id',
                                   target, keys, last + 1, type));
    END LOOP;
    DROP TABLE steps, ends, points;
END $$;

SELECT try_keys('smallint', '{-32768, -32767, -1, 0, 32766, 32767}');
SELECT try_keys('int', '{-2147483648, -2147483647, -1, 0, 2147483646, 2147483647}');
SELECT try_keys('bigint', '{-9223372036854775808, -9223372036854775807, -1, 4294967296, 9223372036854775806,
                            9223372036854775807}');
SELECT try_keys('oid', '{0, 1, 2147483647, 2147483648, 4294967294, 4294967295}');
SELECT try_keys('date', '{-infinity, 4714-11-24 BC, 1999-12-31, 2000-01-01, 5874897-12-31, infinity}');
SELECT try_keys('timestamp', '{-infinity, 4714-11-24 BC, 1999-12-31 23:59:59.999999, 2000-01-01, 294276-12-31, infinity}');
SELECT try_keys('timestamptz', '{-infinity, 4714-11-24 BC, 2000-01-01 00:00+01, 2000-01-01, 294276-12-31, infinity}');
SELECT try_keys('float8', '{-Infinity, -1, -0, 1e-300, Infinity, NaN}');
SELECT try_keys('numeric', '{-Infinity, -1.5, 0, 1e30, Infinity, NaN}');
SELECT try_keys('text', '{"", " ", a, "a ", abcdefghi, é}');
CREATE TYPE size AS ENUM ('small', 'large');
ALTER TYPE size ADD VALUE 'medium' BEFORE 'large';
SELECT try_keys('size', '{small, medium, large}');

-- Key types that differ from their operator class's type.
CREATE DOMAIN amount AS int;
SELECT try_keys('amount', '{-2147483648, -1, 0, 2147483647}');
SELECT try_keys('varchar(9)', '{"", a, "a ", abcdefghi}');
SELECT try_keys('int', '{0, 2147483647, -2147483648, -1}', 'oid_ops');

-- An operator class that sorts integers backwards.
CREATE FUNCTION backwards(a int, b int) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN btint4cmp(b, a);
CREATE OPERATOR CLASS backwards_ops FOR TYPE int USING btree AS
    OPERATOR 1 >, OPERATOR 2 >=, OPERATOR 3 =, OPERATOR 4 <=, OPERATOR 5 <, FUNCTION 1 backwards(int, int);
SELECT try_keys('int', '{2147483647, 1, -1, -2147483648}', 'backwards_ops');

-- A source of another type is cast first.
CREATE TABLE narrow (k smallint) PARTITION BY RANGE (k);
CREATE TABLE narrow_low PARTITION OF narrow FOR VALUES FROM (MINVALUE) TO (0::bigint);
CREATE TABLE narrow_high PARTITION OF narrow FOR VALUES FROM (0.2) TO (MAXVALUE);
SELECT compare($$INSERT INTO narrow SELECT (id - 1500) / 7.0 FROM source$$);
SELECT compare($$INSERT INTO narrow SELECT id + 29768::bigint FROM source$$);

-- Text keys with a short header, a long one, compressed, and out of line.
CREATE TABLE words AS
SELECT word FROM unnest(ARRAY['a', 'A', 'b', repeat('m', 200), repeat('z', 3000), repeat('z', 3001), noise(1, 80)]) word,
                 generate_series(1, 20);
SELECT count(pg_column_compression(word)), pg_relation_size(reltoastrelid) > 0
FROM words, pg_class WHERE relname = 'words' GROUP BY reltoastrelid;
CREATE TABLE texts (k text) PARTITION BY LIST (k);
CREATE TABLE texts_short PARTITION OF texts FOR VALUES IN ('a');
CREATE TABLE texts_long PARTITION OF texts FOR VALUES IN (repeat('m', 200));
CREATE TABLE texts_compressed PARTITION OF texts FOR VALUES IN (repeat('z', 3000));
CREATE TABLE texts_external PARTITION OF texts FOR VALUES IN (noise(1, 80));
CREATE TABLE texts_rest PARTITION OF texts DEFAULT;
SELECT compare($$INSERT INTO texts SELECT word FROM words$$);
SELECT compare($$INSERT INTO texts SELECT word || '' FROM words$$);

-- Keys that are equal in other bytes. A server without ICU gets an ordinary collation.
CREATE TABLE padded (k bpchar) PARTITION BY LIST (k);
CREATE TABLE padded_a PARTITION OF padded FOR VALUES IN ('a ');
SELECT compare($$INSERT INTO padded SELECT 'a' || repeat(' ', kind) FROM source$$);
SET client_min_messages = warning;
DO $$
BEGIN
    CREATE COLLATION any_case (provider = icu, locale = '@colStrength=secondary', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
    CREATE COLLATION any_case FROM "C";
END $$;
CREATE TABLE folded (k text) PARTITION BY LIST (k COLLATE any_case);
CREATE TABLE folded_a PARTITION OF folded FOR VALUES IN ('a');
CREATE TABLE folded_rest PARTITION OF folded DEFAULT;
SELECT compare($$INSERT INTO folded SELECT word FROM words$$);
