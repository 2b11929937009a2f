SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA toolrein;
CREATE FUNCTION toolrein.announce_decision() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN NOTIFY toolrein_decisions; RETURN NULL; END$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE toolrein.approvals (
    id text NOT NULL,
    created double precision,
    session bytea,
    request bytea,
    waiting_since double precision,
    due double precision,
    ended double precision,
    expires double precision,
    sealed bytea
);
CREATE TABLE toolrein.audit (
    seq bigint NOT NULL,
    version integer,
    "time" double precision,
    kind text,
    session text,
    agent text,
    tool text,
    verdict text,
    ref text,
    previous_mac text,
    mac text,
    body text
);
CREATE TABLE toolrein.calls (
    id bytea NOT NULL,
    sealed bytea NOT NULL,
    outcome text,
    expires double precision NOT NULL
);
CREATE TABLE toolrein.counters (
    counter bytea NOT NULL,
    expires double precision NOT NULL,
    total_before text NOT NULL,
    total_after text NOT NULL
);
CREATE TABLE toolrein.journal (
    owner bytea NOT NULL,
    entry bytea NOT NULL,
    expires double precision,
    sealed bytea
);
CREATE TABLE toolrein.marks (
    id bytea NOT NULL,
    sealed bytea NOT NULL,
    expires double precision NOT NULL
);
CREATE TABLE toolrein.meta (
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE toolrein.news (
    seq bigint NOT NULL,
    expires double precision,
    sealed bytea
);
CREATE SEQUENCE toolrein.news_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE toolrein.news_seq_seq OWNED BY toolrein.news.seq;
CREATE TABLE toolrein.reservations (
    counter bytea NOT NULL,
    id text NOT NULL,
    amount bigint NOT NULL,
    expires double precision NOT NULL
);
CREATE TABLE toolrein.stops (
    id bytea NOT NULL,
    sealed bytea NOT NULL
);
CREATE TABLE toolrein.totals (
    dimension text NOT NULL,
    span bigint NOT NULL,
    start bigint NOT NULL,
    name text NOT NULL,
    long_name text NOT NULL,
    requests bigint NOT NULL,
    refused_requests bigint NOT NULL,
    calls bigint NOT NULL,
    allowed bigint NOT NULL,
    refused bigint NOT NULL,
    held bigint NOT NULL,
    repeats bigint NOT NULL,
    tokens bigint NOT NULL,
    unpriced_tokens bigint NOT NULL,
    micro_usd bigint NOT NULL,
    earliest double precision NOT NULL,
    latest double precision NOT NULL,
    expires double precision NOT NULL
);
CREATE TABLE toolrein.totals_notes (
    name text NOT NULL,
    value text NOT NULL,
    expires double precision NOT NULL
);
ALTER TABLE ONLY toolrein.news ALTER COLUMN seq SET DEFAULT nextval('toolrein.news_seq_seq'::regclass);
INSERT INTO toolrein.approvals VALUES ('apr_4fce0c48aefc', 1798783591.451639, '\x38e70fdf8c5a9140041a45834d11442b', '\xa8012379108fda22547d080918870b13', 1798783591.451639, 1798869991.451639, NULL, NULL, '\x62c630d2e95b88f7ae1d68d7112c320c14295b80afff3f4d125972e40260fb1f97cc000e5b4d01b2479cfcb3870c9cb9568b5714ab348031512fd71b9e3013ce0834a4bf7e1a4a61d04157932a0dc0e3fa9eba5e3feb5a6930a75ae2ccfe362c61646ef1da86cc379bdbf101b03b9681e8fb707d7c479f4956ef90a1d36f50bbb2cce231eb4fdcbde771cba6468ac140e6dc61baea3189fed60ec555124df50810337c5ce3efd0ff4487b047b4cb4f0354f9d95cafc89b3ca7fb4331b62f197410dd7b68ec3e0247c57c75374f7facb8bd96633600226fe5f54a3c4240a4e5ea8b38a1ad778f085898ad3274760a2b572f902dc852d34c92d49322c641bf0ca3e1300622db6c3a9b499e0c5e3b7892d12af6b0976ed756e2247368962f26a24369f4c525251c44d85119b527632ca6b864afe4cf9491e59ebfebb4ffe7c503d4d65bcc767544be977adb9517f505e4d2a279651a81939c7ab08b9c7e99a6b2947834decc1469ba35dac5ca505dad1dd01bdb4bdfcc3b19f555e51649a083e2eff664d2f1e6c9be85ce33f149afda3330e0b071eed24aee5d6b03f72f0527ab090d925b0394462ad0ad1b2214343add7ad55384d1b05e6edaa6fe154dc46b3aaaa6c2ca0f0d0fa104615bcbf70071fd9a3d444fd216c9db6d64e22bc783d56d4a7c1c1a86eb96abb9f2b2a99b39336bcc7581a5dbf2aba3cd26590ca4569eb208be78fa814dfef8129d5d49de981d7581f2bbc3e017fb9c93cc9561c3bc323d5c8670e54dd312cf72dd099b5e6c579e2c4d23600a396dc4a7f27ba667c726d566f1d9a0dacdfb464a1c22e24117704fb0b3615101ea64679063f1572062ace95fe6c927f3067623263c7de5b5fb5db57d05ef361ee8013468d1255ab41ccc50e2a493b57c375faf22ecc3a6f91025dba2604a550e1fcc19acc9877f3bee3b5f92196da4e6dc55152bb9922abacc51653ea749c23d31897754519e30184bc2ef529550a9734510cdbd420d72492860c0aed86f0a0ea3fff9ef35ee21fae09bf491719973bf96c9f18611ba0d3c4e470fecdc683cf3707d13da390ea5cfa3082106fcdc0fa9dc941c2fdbb70c345c74e894a3b9862a7ec91aa6f123030c23e66e454983da3b4327b3f7b976a563379360156d51246741ec5dfe9e8859a56c6aad8ba5b2311f4dd5de6cd3ba6eb5989fe70dfca7e65a7b6d702f7eaa5ab09e9ada8802c41827223f6f1ac5ecfe3231dd4c6bf861633e43393524859c7ea2d9cd6fb8e34c7092779d8a88ce9d6e974d69412486cdcd390e06bc94538b4e6da3d9b7ec7a8bbc9dcdd6c9e31c8638fbcb079f8c634d2ea397bbd7126faa25c7d4a9ca53375bff008783e56157aa53db36dac54c132c3ca15031a93f83f6894f7d339c7298e4b7dcd939bd2318b51cdfd172d813aeae8124fc1f07b14533d81519e4cd0bef5cc7b52ecececa2fdfc8a2f8b25b26b9d449347e3d55abe7d7b4050d201ea64176e8961f1c184740fd668aa81426920962d51340c17e5b60961d5eb8f9b1f5b349a28b634d9a29c998647cf6f50fef4ffaea6a6b832855282b5d41f46808b22a3ec25537387ccd31b2c642332fded3f4092d30e4e9ded130413cb9c9366986b19284b701fd5de9db73687baff229ea2e57997281130fbb5daf078351975f8076a56491a90f32ab45375b573056b74e89c6af3e91ac0c02702b67d403950f54520027241dc92b114fafc0007322d5deac30c7ad07246bdc8c245611db18dd5880eebe5d0bb0e344144ce7cbe2f0d343cf249d263b79f17d054074b9e3c4f9b24fb72c1049876a709df53e1b3db7d14b3da4e4461b4eb44f48d603f99f1628f46bd4db914105646361c6e133860a0def40d626579ec41fa82aaa12c6bab1ebba5f3888ca9e452ab80038988ff690c5cc3a401e2bb2999c435d1500fcaafb6891da2d0a05710e2eda6970926761f6e8672b92ff1b21e5f5ac3690f0f4deec7c30e2f37324fd8cfbf53238f6c439602a117509e46e015208387f8d87f965049b7f89aff6a6f9ccaa6da85ea96e1f995080a60f392cd99ef3153157028c07b972c8ffa12fb88cfacd2c38cf74708be7992f849c307e6ca8e5c010df6a4b51918ed8ac8402826f3ec42d402b28de2d2d29dd94bbffb97bbaaa923e1446a682953563210157dad99aa0a7840fc12073b9ba475ed717ce380ce680c59943b14f4b2cf3fc7057907d982c71b6e684f2b787565af685d16bb4622e1cdad6f597c59d981f4c0867655ac13db0e45e32d86797d3734b4755e0dd0a4a7ba1a4a3f74a1d9f45e3451ea0dd8da4a30a4cf442d3bf1b27811dd504299723095838453d32dd2d4ba5f7950bede04d7764435d52122ffd5ccad4e376449a8a3b5ab39998a5a80bd48d5d56a030610fd9492e63303b56b1cda9b091acd7c4b3ec7baddfc2cb7a4f84c7e0a3eac1a44ab8f67c73b62c6d77a44806bd4db674a5171566226de7bb887f8bf170ca36c6df915107cf6bc68b95757888f72726f9cd104161a47b4c047589853359680dc02ff1da0c5983bf7d00284a117685384ffd2ba9df0120fa7402a4b705844e1ad8aabbc1c93dde0333b6ac8cf7d4c86e80543f26a9ad85abfc1bdf0d7c5f9cfb47a08bb144514088ff7e1890c14764b0b72063c7c15eefd40908cc83c30106d1214bddfe2d024eb2b5b133732ac85407b217155e0395dbd6cb082d1ffb6142b6d8');
INSERT INTO toolrein.audit VALUES (1, 1, 1798783591.3733804, 'request', 'ses_df73d517915afd7fd83f9ea5', 'default', NULL, NULL, NULL, '0000000000000000000000000000000000000000000000000000000000000000', 'bdcdb8b6ce0fe4eb8e3971ad5d238d55d4b41931c44f0d8abe113fa1fe9c3aa8', '{"kind":"request","time":1798783591.3733804,"request_id":"req_0785aab1fb12b6eb33d5fd55","trace_id":"25e499f3395b663c943df190bdb59f40","span_id":"e0bce3f75f1e4da6","parent_span_id":null,"session":"ses_df73d517915afd7fd83f9ea5","agent":"default","user":null,"task":null,"dialect":"chat","provider":"openai","server":"127.0.0.1:33071","model":"test-model","stream":false,"rules_version":"e81b18743273","tools_offered":["search","wipe","send_email"],"tools_hidden":[],"named_task":null,"attempt":0,"reask":null,"status":200,"error":null,"refusal":null,"upstream_retries":0,"fallback_for":null,"failed_over_to":null,"response_id":"chatcmpl-1","response_model":"test-model","finish_reasons":["tool_calls"],"usage":{"input":10,"output":5,"cache_read":0,"cache_write":0,"reasoning":0,"estimated":false},"cost_micro_usd":null,"saved_tokens":0,"saved_micro_usd":0,"masked":0,"duration_ms":21.55,"upstream_ms":6.64,"first_chunk_ms":6.48}');
INSERT INTO toolrein.audit VALUES (2, 1, 1798783591.3959737, 'verdict', 'ses_df73d517915afd7fd83f9ea5', 'default', 'search', 'allowed', 'feed2642fb553fafefda07fb', 'bdcdb8b6ce0fe4eb8e3971ad5d238d55d4b41931c44f0d8abe113fa1fe9c3aa8', 'cdc0c53e3bf5b4ea87dd4febc589d70a4fc687ffcfb2d9ee0e4680bba6d9db97', '{"kind":"verdict","time":1798783591.3959737,"request_id":"req_0785aab1fb12b6eb33d5fd55","trace_id":"25e499f3395b663c943df190bdb59f40","span_id":"caa0c44cc8c3b987","parent_span_id":"e0bce3f75f1e4da6","session":"ses_df73d517915afd7fd83f9ea5","agent":"default","user":null,"task":null,"ref":"feed2642fb553fafefda07fb","model":"test-model","tool":"search","call_id":"call_c8b000fa82cd43a6ba52","risk":"low","arguments":{"q":"tea"},"redacted":[],"verdict":"allowed","reason":null,"detail":null,"rule":null,"shadow":false,"cost_micro_usd":0,"rules_version":"e81b18743273","attempt":0,"named_task":null,"run_by":"client","approval_id":null,"session_grants":[],"repairs":[],"notes":[]}');
INSERT INTO toolrein.audit VALUES (3, 1, 1798783591.4158676, 'result', 'ses_df73d517915afd7fd83f9ea5', 'default', 'search', NULL, 'feed2642fb553fafefda07fb', 'cdc0c53e3bf5b4ea87dd4febc589d70a4fc687ffcfb2d9ee0e4680bba6d9db97', 'e9d5db1b59ad2ec863983ada874ea8c735e6bae5549918091d2c6d6db44fec8b', '{"kind":"result","time":1798783591.4158676,"request_id":"req_0785aab1fb12b6eb33d5fd55","trace_id":"25e499f3395b663c943df190bdb59f40","span_id":"9c21254b825ce3eb","parent_span_id":"e0bce3f75f1e4da6","session":"ses_df73d517915afd7fd83f9ea5","agent":"default","user":null,"task":null,"ref":"feed2642fb553fafefda07fb","tool":"search","call_id":"call_c8b000fa82cd43a6ba52","outcome":"ok","duration_ms":15.1}');
INSERT INTO toolrein.audit VALUES (4, 1, 1798783591.421156, 'request', 'ses_df73d517915afd7fd83f9ea5', 'default', NULL, NULL, NULL, 'e9d5db1b59ad2ec863983ada874ea8c735e6bae5549918091d2c6d6db44fec8b', 'e765a5d2af9f53fe84bc2c3e0a76c099b9960ebdf0982cef2c201a03b7d78de8', '{"kind":"request","time":1798783591.421156,"request_id":"req_05f775f5788b5f0a7811f022","trace_id":"25e499f3395b663c943df190bdb59f40","span_id":"908309d28980c096","parent_span_id":null,"session":"ses_df73d517915afd7fd83f9ea5","agent":"default","user":null,"task":null,"dialect":"chat","provider":"openai","server":"127.0.0.1:33071","model":"test-model","stream":false,"rules_version":"e81b18743273","tools_offered":["search","wipe","send_email"],"tools_hidden":[],"named_task":null,"attempt":0,"reask":null,"status":200,"error":null,"refusal":null,"upstream_retries":0,"fallback_for":null,"failed_over_to":null,"response_id":"chatcmpl-1","response_model":"test-model","finish_reasons":["tool_calls"],"usage":{"input":10,"output":5,"cache_read":0,"cache_write":0,"reasoning":0,"estimated":false},"cost_micro_usd":null,"saved_tokens":0,"saved_micro_usd":0,"masked":0,"duration_ms":2.3,"upstream_ms":2.17,"first_chunk_ms":1.06}');
INSERT INTO toolrein.audit VALUES (5, 1, 1798783591.4237053, 'verdict', 'ses_df73d517915afd7fd83f9ea5', 'default', 'wipe', 'denied', '54c99894835556267e81c0a2', 'e765a5d2af9f53fe84bc2c3e0a76c099b9960ebdf0982cef2c201a03b7d78de8', '5ba3fb00e4785e3207dab0cbf25beafadcb4dde26b0d214f53ef35167d13649e', '{"kind":"verdict","time":1798783591.4237053,"request_id":"req_05f775f5788b5f0a7811f022","trace_id":"25e499f3395b663c943df190bdb59f40","span_id":"6d91bc7eb3c9c2b5","parent_span_id":"908309d28980c096","session":"ses_df73d517915afd7fd83f9ea5","agent":"default","user":null,"task":null,"ref":"54c99894835556267e81c0a2","model":"test-model","tool":"wipe","call_id":"call_f123e2f49c174624b4b2","risk":"low","arguments":{},"redacted":[],"verdict":"denied","reason":"rate","detail":"it would pass the limit of 0 calls per hour for this tool; waiting will not free it up","rule":"rules.yaml:5","shadow":false,"cost_micro_usd":0,"rules_version":"e81b18743273","attempt":0,"named_task":null,"run_by":"client","approval_id":null,"session_grants":[],"repairs":[],"notes":[]}');
INSERT INTO toolrein.audit VALUES (6, 1, 1798783591.445263, 'request', 'ses_df73d517915afd7fd83f9ea5', 'default', NULL, NULL, NULL, '5ba3fb00e4785e3207dab0cbf25beafadcb4dde26b0d214f53ef35167d13649e', '16f405db1a1b8010d5d2352cf43e5658651b3d3584fdb6e25f271b29a5836ab6', '{"kind":"request","time":1798783591.445263,"request_id":"req_d69f48a6d0d86aa7cc202c9f","trace_id":"25e499f3395b663c943df190bdb59f40","span_id":"7b286ba7e17b9739","parent_span_id":null,"session":"ses_df73d517915afd7fd83f9ea5","agent":"default","user":null,"task":null,"dialect":"chat","provider":"openai","server":"127.0.0.1:33071","model":"test-model","stream":false,"rules_version":"e81b18743273","tools_offered":["search","wipe","send_email"],"tools_hidden":[],"named_task":null,"attempt":0,"reask":null,"status":200,"error":null,"refusal":null,"upstream_retries":0,"fallback_for":null,"failed_over_to":null,"response_id":"chatcmpl-1","response_model":"test-model","finish_reasons":["tool_calls"],"usage":{"input":10,"output":5,"cache_read":0,"cache_write":0,"reasoning":0,"estimated":false},"cost_micro_usd":null,"saved_tokens":0,"saved_micro_usd":0,"masked":0,"duration_ms":3.3,"upstream_ms":3.17,"first_chunk_ms":3.03}');
INSERT INTO toolrein.audit VALUES (7, 1, 1798783591.448821, 'verdict', 'ses_df73d517915afd7fd83f9ea5', 'default', 'send_email', 'pending', '63ebdd49891a8e336512d828', '16f405db1a1b8010d5d2352cf43e5658651b3d3584fdb6e25f271b29a5836ab6', '3c89c76ec5a52cb0abf2e7e52c7ffda6846a7a582190ce3bafb24532ef340c6d', '{"kind":"verdict","time":1798783591.448821,"request_id":"req_d69f48a6d0d86aa7cc202c9f","trace_id":"25e499f3395b663c943df190bdb59f40","span_id":"70bd9ad4109339fd","parent_span_id":"7b286ba7e17b9739","session":"ses_df73d517915afd7fd83f9ea5","agent":"default","user":null,"task":null,"ref":"63ebdd49891a8e336512d828","model":"test-model","tool":"send_email","call_id":"call_570ab4680a34477f9044","risk":"medium","arguments":{"to":"[REDACTED:email]","body":"The teapot has shipped."},"redacted":["email"],"verdict":"pending","reason":"approval","detail":"it needs a person''s approval (its risk is medium)","rule":"rules.yaml:6","shadow":false,"cost_micro_usd":0,"rules_version":"e81b18743273","attempt":0,"named_task":null,"run_by":"client","approval_id":"apr_4fce0c48aefc","session_grants":[],"repairs":[],"notes":[]}');
INSERT INTO toolrein.audit VALUES (8, 1, 1798783591.9068975, 'switch', NULL, NULL, NULL, NULL, 'switch', '3c89c76ec5a52cb0abf2e7e52c7ffda6846a7a582190ce3bafb24532ef340c6d', '4345465effc70a49fbc3c65b0facabb100bd218873af83bcc1234576a8656397', '{"kind":"switch","time":1798783591.9068975,"scope":"tool","name":"deploy","stopped":true,"by":"admin","why":null}');
INSERT INTO toolrein.calls VALUES ('\x7e88dfa3a744133e07668734069d5ca2', '\x62c630d2e95b88f7ae1d68d7112c320c2c575c6173cbf33c3d0fc9d0e1f8500f74e3d30567c1f1b8cebf27791380f24ba5b29c153696e48e56bc935c222ff5081ef60d0a3cd685a391f2fe54aa0f519387d1aa158212f82e91fa33a0b27ea79fd78f41dde7ecb3850a956cd1f985f67498fd4c15561acc974e993f8fe19ada1a66be7699c57d633bdc11b7532647a9bb8339c6318eb0396a58bfe0190930e4f017c043f32e4ce7a02ae554b9e4d68097c9ef52ca2daa5cef01e99d714b47b05f0135eff078dc4469d63f8e2cfbe08b233c3b7736564d2a1b7f9e54ac864ce26ae52ddc8f61b2e2c375530c541c7b769e3a869aad65c2cae7bd998fc0f718f9d0c255c4a6e86556e744e401951439d18cdf4029511293262ede188a04dc56657918cea1c1a98299eefcc164047b0e4a027b3e5e8296b0041d2ed1236cb09c78b6f3af3eec45c07b88707c880df98d719aaeb4b7f97fbb3fbab1d9dd5bbb913742c1386bf1555867fa3e039692649cd9', 'ok', 1801375591.4007397);
INSERT INTO toolrein.counters VALUES ('\xa128ba90693a2a0571225337406f2ea6', 100000000000, '0', '1000000');
INSERT INTO toolrein.marks VALUES ('\x544022abb71aa6e8aa14d3fa342a6c31', '\x62c630d2e95b88f7ae1d68d7112c320ca8ceab475f0de5ef5c8085d4cf42cf42b93aba14447c04f957aab47a5c6c3bee9653e6ededa10b7a83480d5a92a8d7cf2b20bd1fb903ffb3', 1798787191.36764);
INSERT INTO toolrein.marks VALUES ('\xe5b47e5f3c1c3641c3481216f49a02c5', '\x62c630d2e95b88f7ae1d68d7112c320c80e79ad2e34960982dd65d79ca3c380a434b89497d19bd31d9b8b436fb9f12fb086d6f562223811c07d98a5816', 1798783594.451639);
INSERT INTO toolrein.meta VALUES ('format', '2');
INSERT INTO toolrein.meta VALUES ('key_check', 'a673573927659dec9955fd36bb2b496bebaf32c8f5e55e264f418f8363d176c3');
INSERT INTO toolrein.meta VALUES ('limits.since', '{"a128ba90693a2a0571225337406f2ea6":1798783591.2333512}');
INSERT INTO toolrein.meta VALUES ('totals.counted', '8');
INSERT INTO toolrein.stops VALUES ('\xa8833928f8cdccddb20df7626059dfdb', '\x7ee4f70261f31948e7d7d3706c5a05ceb01e06bb5b4c487d4e264697a6e5e32634789894d0d174e4d86e5cb0445ea2d5627a12ee611f6aeeb08ea3a08a4a3363b6e2b5cb00fcdf78fd21d600dfdcdbeafe3c7a2f51bad70a8007a79bfffd8df8346193b294f9ae191064c4ab61cc028b1da19d62e745ca3a7be9f0f02f772b3da28d52774050b158ae043dd574aa545ed3f723a2b7c22ad41dad4923ea');
INSERT INTO toolrein.totals VALUES ('all', 86400, 1798761600, '[]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 252358848000);
INSERT INTO toolrein.totals VALUES ('all', 3600, 1798783200, '[]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 1833346800);
INSERT INTO toolrein.totals VALUES ('all', 60, 1798783560, '[]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 1798956420);
INSERT INTO toolrein.totals VALUES ('agent', 86400, 1798761600, '["default"]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 252358848000);
INSERT INTO toolrein.totals VALUES ('agent', 3600, 1798783200, '["default"]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 1833346800);
INSERT INTO toolrein.totals VALUES ('agent', 60, 1798783560, '["default"]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 1798956420);
INSERT INTO toolrein.totals VALUES ('user', 86400, 1798761600, '[null]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 252358848000);
INSERT INTO toolrein.totals VALUES ('user', 3600, 1798783200, '[null]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 1833346800);
INSERT INTO toolrein.totals VALUES ('user', 60, 1798783560, '[null]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 1798956420);
INSERT INTO toolrein.totals VALUES ('session', 86400, 1798761600, '["ses_df73d517915afd7fd83f9ea5","default",null]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 252358848000);
INSERT INTO toolrein.totals VALUES ('session', 3600, 1798783200, '["ses_df73d517915afd7fd83f9ea5","default",null]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 1801810800);
INSERT INTO toolrein.totals VALUES ('session', 60, 1798783560, '["ses_df73d517915afd7fd83f9ea5","default",null]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 1798956420);
INSERT INTO toolrein.totals VALUES ('model', 86400, 1798761600, '["test-model"]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 252358848000);
INSERT INTO toolrein.totals VALUES ('model', 3600, 1798783200, '["test-model"]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 1833346800);
INSERT INTO toolrein.totals VALUES ('model', 60, 1798783560, '["test-model"]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 1798956420);
INSERT INTO toolrein.totals VALUES ('task', 86400, 1798761600, '[null]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 252358848000);
INSERT INTO toolrein.totals VALUES ('task', 3600, 1798783200, '[null]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 1833346800);
INSERT INTO toolrein.totals VALUES ('task', 60, 1798783560, '[null]', '', 3, 0, 3, 1, 1, 1, 0, 45, 45, 0, 1798783591.3733804, 1798783591.448821, 1798956420);
INSERT INTO toolrein.totals VALUES ('tool', 86400, 1798761600, '["search"]', '', 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1798783591.3959737, 1798783591.3959737, 252358848000);
INSERT INTO toolrein.totals VALUES ('tool', 3600, 1798783200, '["search"]', '', 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1798783591.3959737, 1798783591.3959737, 1833346800);
INSERT INTO toolrein.totals VALUES ('tool', 60, 1798783560, '["search"]', '', 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1798783591.3959737, 1798783591.3959737, 1798956420);
INSERT INTO toolrein.totals VALUES ('tool', 86400, 1798761600, '["wipe"]', '', 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 1798783591.4237053, 1798783591.4237053, 252358848000);
INSERT INTO toolrein.totals VALUES ('tool', 3600, 1798783200, '["wipe"]', '', 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 1798783591.4237053, 1798783591.4237053, 1833346800);
INSERT INTO toolrein.totals VALUES ('tool', 60, 1798783560, '["wipe"]', '', 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 1798783591.4237053, 1798783591.4237053, 1798956420);
INSERT INTO toolrein.totals VALUES ('refusal', 86400, 1798761600, '["wipe","rate","rules.yaml:5"]', '', 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 1798783591.4237053, 1798783591.4237053, 252358848000);
INSERT INTO toolrein.totals VALUES ('refusal', 3600, 1798783200, '["wipe","rate","rules.yaml:5"]', '', 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 1798783591.4237053, 1798783591.4237053, 1833346800);
INSERT INTO toolrein.totals VALUES ('refusal', 60, 1798783560, '["wipe","rate","rules.yaml:5"]', '', 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 1798783591.4237053, 1798783591.4237053, 1798956420);
INSERT INTO toolrein.totals VALUES ('tool', 86400, 1798761600, '["send_email"]', '', 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1798783591.448821, 1798783591.448821, 252358848000);
INSERT INTO toolrein.totals VALUES ('tool', 3600, 1798783200, '["send_email"]', '', 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1798783591.448821, 1798783591.448821, 1833346800);
INSERT INTO toolrein.totals VALUES ('tool', 60, 1798783560, '["send_email"]', '', 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1798783591.448821, 1798783591.448821, 1798956420);
INSERT INTO toolrein.totals_notes VALUES ('63ebdd49891a8e336512d828', '{"time":1798783591.448821,"kind":"verdict","session":"ses_df73d517915afd7fd83f9ea5","agent":"default","user":null,"task":null,"model":"test-model","cost_micro_usd":0,"usage":null,"refusal":null,"tool":"send_email","arguments":null,"redacted":["email"],"verdict":"pending","shadow":false,"reason":"approval","rule":"rules.yaml:6"}', 1833343592.163382);
INSERT INTO toolrein.totals_notes VALUES ('fcb2db9b6199597e', 'c20a5d777b78807b c37f49ae4694de5c', 1798869992.163382);
SELECT pg_catalog.setval('toolrein.news_seq_seq', 1, true);
ALTER TABLE ONLY toolrein.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY toolrein.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY toolrein.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (id);
ALTER TABLE ONLY toolrein.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (counter, expires);
ALTER TABLE ONLY toolrein.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (owner, entry);
ALTER TABLE ONLY toolrein.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY toolrein.meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (name);
ALTER TABLE ONLY toolrein.news
    ADD CONSTRAINT news_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY toolrein.reservations
    ADD CONSTRAINT reservations_pkey PRIMARY KEY (counter, id);
ALTER TABLE ONLY toolrein.stops
    ADD CONSTRAINT stops_pkey PRIMARY KEY (id);
ALTER TABLE ONLY toolrein.totals_notes
    ADD CONSTRAINT totals_notes_pkey PRIMARY KEY (name);
ALTER TABLE ONLY toolrein.totals
    ADD CONSTRAINT totals_pkey PRIMARY KEY (dimension, span, start, name);
CREATE INDEX approvals_due_idx ON toolrein.approvals USING btree (due) WHERE (due IS NOT NULL);
CREATE INDEX approvals_ended_idx ON toolrein.approvals USING btree (ended) WHERE (ended IS NOT NULL);
CREATE INDEX approvals_expires_idx ON toolrein.approvals USING btree (expires) WHERE (expires IS NOT NULL);
CREATE INDEX approvals_request_idx ON toolrein.approvals USING btree (request) WHERE (request IS NOT NULL);
CREATE INDEX approvals_session_idx ON toolrein.approvals USING btree (session) WHERE (session IS NOT NULL);
CREATE INDEX approvals_waiting_since_idx ON toolrein.approvals USING btree (waiting_since) WHERE (waiting_since IS NOT NULL);
CREATE INDEX audit_agent_seq_idx ON toolrein.audit USING btree (agent, seq) WHERE (verdict IS NOT NULL);
CREATE INDEX audit_ref_seq_idx ON toolrein.audit USING btree (ref, seq) WHERE (ref IS NOT NULL);
CREATE INDEX audit_session_seq_idx ON toolrein.audit USING btree (session, seq) WHERE (session IS NOT NULL);
CREATE INDEX audit_time_idx ON toolrein.audit USING btree ("time");
CREATE INDEX audit_tool_seq_idx ON toolrein.audit USING btree (tool, seq) WHERE (verdict IS NOT NULL);
CREATE INDEX audit_verdict_seq_idx ON toolrein.audit USING btree (verdict, seq) WHERE (verdict IS NOT NULL);
CREATE INDEX calls_expires_idx ON toolrein.calls USING btree (expires);
CREATE INDEX counters_expires_idx ON toolrein.counters USING btree (expires);
CREATE INDEX journal_expires_idx ON toolrein.journal USING btree (expires);
CREATE INDEX marks_expires_idx ON toolrein.marks USING btree (expires);
CREATE INDEX reservations_id_idx ON toolrein.reservations USING btree (id);
CREATE INDEX totals_expires_idx ON toolrein.totals USING btree (expires);
CREATE INDEX totals_notes_expires_idx ON toolrein.totals_notes USING btree (expires);
CREATE TRIGGER decided AFTER UPDATE ON toolrein.approvals FOR EACH ROW WHEN (((old.waiting_since IS NOT NULL) AND (new.waiting_since IS NULL))) EXECUTE FUNCTION toolrein.announce_decision();
