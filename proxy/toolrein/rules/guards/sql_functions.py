"""The words that may stand before a bracket in SQL: syntax, types and functions that only compute."""

_SYNTAX = """
    select from where and or not in exists any all some as on using join lateral over filter group by
    having values value when then else case between like ilike is distinct union intersect except
    limit offset set returning conflict key unique check default partition rollup cube sets grouping
    materialized array row interval against match within include identity top apply pivot unpivot
    qualify to zone index insert xor div regexp rlike system bernoulli repeatable
"""
_TYPES = """
    char character varying varchar varchar2 nchar nvarchar text binary varbinary bit numeric decimal number
    float double int integer tinyint smallint mediumint bigint enum timestamptz datetime2 vector struct
"""
_FUNCTIONS = """
    count sum total avg min max median mode stddev stddev_pop stddev_samp std stdev variance var_pop
    var_samp corr covar_pop covar_samp regr_slope regr_intercept regr_r2 percentile_cont percentile_disc
    bool_and bool_or every bit_and bit_or bit_xor any_value array_agg string_agg group_concat listagg
    count_if countif approx_count_distinct arg_max arg_min max_by min_by quantile_cont
    row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value
    cast try_cast safe_cast convert coalesce nullif ifnull isnull nvl nvl2 if iif iff greatest least
    decode encode typeof pg_typeof
    abs ceil ceiling floor round trunc truncate mod pow power sqrt cbrt exp ln log log2 log10 sign pi
    sin cos tan cot asin acos atan atan2 degrees radians rand random width_bucket safe_divide
    lower upper lcase ucase initcap length len char_length character_length octet_length bit_length
    trim ltrim rtrim btrim lpad rpad left right mid substr substring substring_index split split_part
    concat concat_ws replace translate overlay reverse repeat space position strpos instr locate
    charindex ascii chr unicode hex unhex to_hex format printf quote quote_ident quote_literal field
    find_in_set starts_with ends_with contains soundex glob md5 sha1 sha2 sha256 crc32 uuid
    gen_random_uuid regexp_replace regexp_match regexp_matches regexp_like regexp_substr regexp_instr
    regexp_count regexp_extract regexp_contains regexp_split_to_array regexp_split_to_table
    to_tsvector to_tsquery plainto_tsquery websearch_to_tsquery ts_rank ts_headline similarity
    now current_date current_time current_timestamp localtime localtimestamp curdate curtime getdate
    sysdate utc_date utc_timestamp date time datetime timestamp extract date_part datepart date_trunc
    date_bin date_add date_sub dateadd adddate subdate datediff date_diff timediff timestampadd
    timestampdiff timestamp_trunc date_format time_format str_to_date strftime julianday unixepoch
    unix_timestamp from_unixtime convert_tz timezone age year quarter month week day hour minute second
    dayname monthname dayofweek dayofmonth dayofyear weekday weekofyear yearweek last_day make_date
    make_time make_timestamp make_interval to_char to_date to_number to_timestamp to_days time_to_sec
    sec_to_time
    json jsonb to_json to_jsonb row_to_json json_agg jsonb_agg json_object_agg jsonb_object_agg
    json_build_object jsonb_build_object json_build_array jsonb_build_array json_object json_array
    json_arrayagg json_objectagg json_group_array json_group_object json_extract json_extract_path
    json_extract_path_text jsonb_extract_path jsonb_extract_path_text json_value json_query json_unquote
    json_contains json_keys json_length json_type json_valid json_typeof jsonb_typeof json_set jsonb_set
    json_remove json_array_length jsonb_array_length json_each jsonb_each json_each_text jsonb_each_text
    json_tree json_array_elements jsonb_array_elements json_array_elements_text jsonb_array_elements_text
    json_object_keys jsonb_object_keys jsonb_path_query jsonb_path_exists jsonb_pretty
    unnest generate_series cardinality array_length array_position array_append array_cat array_remove
    array_contains array_to_string string_to_array
    version sqlite_version database current_database current_schema current_user pg_size_pretty
    pg_relation_size pg_total_relation_size pg_database_size
"""
HARMLESS_CALLS = frozenset((_SYNTAX + _TYPES + _FUNCTIONS).split())
