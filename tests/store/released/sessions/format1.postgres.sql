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
ALTER TABLE ONLY toolrein.news ALTER COLUMN seq SET DEFAULT nextval('toolrein.news_seq_seq'::regclass);
INSERT INTO toolrein.approvals VALUES ('apr_469f79e3701a', 1798510828.5780537, '\xf683b78252435d6442edb9893e156398', '\x66f2e238a1f4695203799fbdd52c7a22', 1798510828.5780537, 1798597228.5780537, NULL, NULL, '\xe947e4e604943340565596f51473c70d60bd9dc27d03fd25fa4b90dc982c9b97cc0e4d27bec0af67b486acba72e89ed9b4aaed5d71c28d262c944cdd1e9d0e11f7c8c4521308469b2c5e9a686f4f98aac9ed3a306668853a30cb3ce79554e8f771f97e5a079d6c466f734e09741722d5438022fdcf0de416d931c61720287ee44bf88e5b84b33aebc7d9edf837d646af88e507de1c3c05993babffdab0c97055da0f63198a5f91f7e25109c0a538d073747e43b599dc4ae0fa5f9180d518a82899b184b01d8ca3fdc7e14bf70cd0761286caeaa34a9a16e3ae4599675c94573251ca25e057dc300cbfa4c6ca9a7e2e22f1a19dee3ba8116ec652a6742a1fc993629c7fbb24bf8ef9827041efea19471ef3c89d9d735490151058f914cca35828a0e6c663b56b0fb90fbe919c01780cca6f1b52ab31af2ef5121c3482ea57ed3a692443021d0d60a90fa606daed4f7cdba29694670754829e432b5a6f20ab9c7272b9496ca0ab639bce20c583083f6dcbc04c2d9b86ecd0626efc3521c0a8b92e78bd492092297952470ce314cce0756c5b9235fbc895973dddeee8e134e5229b201de85224b8bb0717c26067f1e53ae68b2b93eeab6f053f69116342c5469b46a333da7c323471a6d71536f92814d04433ffe22bda936a6d2aa99dc4f3384742c71786912edf526accf3978ed356ca04ee2f2147320cf080a1833fc243ba8fa6874cafa5b9b24783b6b3fbb6ab1038c51d1686c4ce601f3a6d116ca1c935f845f047175c9beab2159f04f178072bff18dae92463aa219e2f89fdfb2c15a86490c72b9710b8ed22fc0b7b4e890794903181d7c473f0a77b4f3e4f66e0c727bd3550afce48141dce416319745d59e8433dd4b09c8adf8ff7bc4ff30863099734fd78298cf65487f2b74c2e4e3398af6387c8a8c6376a2b04edb291d415a623b131cd7cd30436f848d184a7082a060769cd34eb9d37006e421f408091ca645666f2a29994ee9c2e3cb1f57a6aff584b14e0e859b9d54b2af7245434a7ee32367d6b728c35767be4ee8cb5686d7654623e3e42aae5764d575ccf64bb2d8837ea5e35a4775c44707df96b1058c29b9a278e4aa8db2acceefff0cec2d4f9abb9f657adb3720b2f4e3bc63951f418d9935e8d67c5540b0b10b5271c3808746d5cd8b6377cb4a3208b9b39e8c65ee060ff43b54fbc1ac430c3229b9c1c8970ccf68f371483756ecde11a328ab74c3b7ed9bc6d4acf89b4739a4a6a59fe6d3018ff83c3bb0611ec8aafde48eecc7660558f5f9d921c24baf72261103862a3a9883856e8a0522a8a703ffc1ef4d1795375ebbc7185b7dd09d737d2b8d7d0db4fda4f2a7b25ced8c6c8531bc3c0ee5a6da338ec1ee34081fafc66b940542834052e91d213ddbe45ba2ac8a52cf7a8faacbcb433175cd23dd8e43da9d3a2aee1641f7c4aafab0a282c673a1cbcc859a40321d24cdac1b0648a8f2673162e4b047bd9fa7f9401bc499f728b10103f401c457d1e0967dcb5e2e7e376bf6e51c71aa7091d6fa300a39b77ba0d9543b4f32a22861ecc7eebc8e51e40bdfce45d4e4b8f94f7353b08d7d12b41b7b3d341a9ae2101a5ad22ebc1a51247e02e42c6e1fef0a152b52f5393fff26305efedc5cd6dc3261cc66ca0e7d8a4edc3ce31106e5e85e1929c7e67be13e3d7060aaa605cce838ba5e7d58c4a4624b811debeccc7c721b06d438beaf0645abe03dd1a411bd9f09c1f9bbf1b6ef7d96e335b84dee1387b10cb578bfce5cc1ed24f6c0fa4780b456ebaf81550213e04fab20028a76dddba9ffda59740797a09a49a15134a079b49ecd0f4ea5ddacc73ef1092ee9bc6f7b649bc82a97bdace66f359b339926d2df09a2934478876701a6337770375800c10de7d8d45338bd87856115aae26fc8513109eade9014c7740c13ce304ecbe13047069ad85f8827d1a854bb242473af422e822eb4a9f821aeaddb97e732b53ee7bd433b021050b31d9eee0a29717cf71e37a175158000dd31be247c16757f23c61ab97e052a6ee5be0bef2bd5fe938ae01adbc2af822db28c92683768b7b670abbdbbead4c8e4c019ad10c1cc747a81f3277ec37abc703b7df13086b509e8f092e6eea05c056ea80fb6ed5630cbc5ef39173df50f1cf8a1c981a7dd691bda737820d1d7b72ece11d2c80d5a666ea2c38a313a9def5741cf4aeebebc4adc64fe8069551c1c4e870ebfa67bca1cf25978afd4e0e4737c31d1ffe629ae05a2775b57ad51d8b19a2c8080b134c25cc55dc5574b6');
INSERT INTO toolrein.audit VALUES (1, 1, 1798510828.5410018, 'request', 'ses_26347337f45f1460eae36d0a', 'default', NULL, NULL, NULL, '0000000000000000000000000000000000000000000000000000000000000000', '038a0e69c8c3c8e2ad9dccaab307506b7e023a28e9650ac1ba03eac674a22651', '{"kind":"request","time":1798510828.5410018,"request_id":"req_dab3ad06a48ab5f538a752bb","trace_id":"ba2d995bc4f2ad3cbf6972515933608e","span_id":"66e0c1b51833752a","parent_span_id":null,"session":"ses_26347337f45f1460eae36d0a","agent":"default","user":null,"task":null,"dialect":"chat","provider":"openai","server":"127.0.0.1:37745","model":"test-model","stream":false,"rules_version":"77d24a23dc69","tools_offered":["search","wipe"],"tools_hidden":[],"named_task":null,"attempt":0,"reask":null,"status":200,"error":null,"refusal":null,"upstream_retries":0,"response_id":"chatcmpl-1","response_model":"test-model","finish_reasons":["tool_calls"],"usage":{"input":10,"output":5,"cache_read":0,"cache_write":0,"reasoning":0,"estimated":false},"cost_micro_usd":null,"saved_tokens":0,"saved_micro_usd":0,"masked":0,"duration_ms":14.79,"upstream_ms":2.63,"first_chunk_ms":2.46}');
INSERT INTO toolrein.audit VALUES (2, 1, 1798510828.5550506, 'verdict', 'ses_26347337f45f1460eae36d0a', 'default', 'wipe', 'denied', '90fcb2162daafbb76ae105a7', '038a0e69c8c3c8e2ad9dccaab307506b7e023a28e9650ac1ba03eac674a22651', 'a3ee845cb103c87295f7b2964e963f8b886b877bfd67a21689112de696d24349', '{"kind":"verdict","time":1798510828.5550506,"request_id":"req_dab3ad06a48ab5f538a752bb","trace_id":"ba2d995bc4f2ad3cbf6972515933608e","span_id":"d8f5b861119c5c8b","parent_span_id":"66e0c1b51833752a","session":"ses_26347337f45f1460eae36d0a","agent":"default","user":null,"task":null,"ref":"90fcb2162daafbb76ae105a7","model":"test-model","tool":"wipe","call_id":"call_5cd6bda6740044dbaecc","risk":"low","arguments":{},"redacted":[],"verdict":"denied","reason":"rate","detail":"it would pass the limit of 0 calls per hour for this tool; waiting will not free it up","rule":"rules.yaml:4","shadow":false,"cost_micro_usd":0,"rules_version":"77d24a23dc69","attempt":0,"named_task":null,"run_by":"client","approval_id":null,"repairs":[],"notes":[]}');
INSERT INTO toolrein.audit VALUES (3, 1, 1798510828.5606165, 'request', 'ses_26347337f45f1460eae36d0a', 'default', NULL, NULL, NULL, 'a3ee845cb103c87295f7b2964e963f8b886b877bfd67a21689112de696d24349', 'b3684025d33bf65345f3771b45c2f215a8da3a161b23ef4c07d0151770921008', '{"kind":"request","time":1798510828.5606165,"request_id":"req_dab3ad06a48ab5f538a752bb","trace_id":"ba2d995bc4f2ad3cbf6972515933608e","span_id":"54ea40fb8c72fcd9","parent_span_id":null,"session":"ses_26347337f45f1460eae36d0a","agent":"default","user":null,"task":null,"dialect":"chat","provider":"openai","server":"127.0.0.1:37745","model":"test-model","stream":false,"rules_version":"77d24a23dc69","tools_offered":["search","wipe"],"tools_hidden":[],"named_task":null,"attempt":1,"reask":"answered","status":200,"error":null,"refusal":null,"upstream_retries":0,"response_id":"chatcmpl-1","response_model":"test-model","finish_reasons":["stop"],"usage":{"input":10,"output":5,"cache_read":0,"cache_write":0,"reasoning":0,"estimated":false},"cost_micro_usd":null,"saved_tokens":0,"saved_micro_usd":0,"masked":0,"duration_ms":1.01,"upstream_ms":0.88,"first_chunk_ms":0.79}');
INSERT INTO toolrein.audit VALUES (4, 1, 1798510828.5671656, 'request', 'ses_78cb8f408a59e3656398b902', 'default', NULL, NULL, NULL, 'b3684025d33bf65345f3771b45c2f215a8da3a161b23ef4c07d0151770921008', '7b8ad3cdd5dbc07db397e0f782529465e1721d60fc2c06eb01d85a72944d7938', '{"kind":"request","time":1798510828.5671656,"request_id":"req_e2989da0d1492a8d64f4b6a2","trace_id":"e79597256aba79d7fbc3a4c818faf7a7","span_id":"51eb138ad0d52e55","parent_span_id":null,"session":"ses_78cb8f408a59e3656398b902","agent":"default","user":null,"task":null,"dialect":"responses","provider":"openai","server":"127.0.0.1:37745","model":"test-model","stream":false,"rules_version":"77d24a23dc69","tools_offered":["search","wipe"],"tools_hidden":[],"named_task":null,"attempt":0,"reask":null,"status":200,"error":null,"refusal":null,"upstream_retries":0,"response_id":"resp_9880c6d81066464e956fbc304a6da986","response_model":"test-model","finish_reasons":["completed"],"usage":{"input":10,"output":5,"cache_read":0,"cache_write":0,"reasoning":2,"estimated":false},"cost_micro_usd":null,"saved_tokens":0,"saved_micro_usd":0,"masked":0,"duration_ms":1.3,"upstream_ms":0.94,"first_chunk_ms":0.81}');
INSERT INTO toolrein.audit VALUES (5, 1, 1798510828.5682192, 'verdict', 'ses_78cb8f408a59e3656398b902', 'default', 'search', 'allowed', 'dc3beb434424277dee21db78', '7b8ad3cdd5dbc07db397e0f782529465e1721d60fc2c06eb01d85a72944d7938', 'a8dffef84fced06c660e73faec5618e225a7677e518a39f28f973be2236960a8', '{"kind":"verdict","time":1798510828.5682192,"request_id":"req_e2989da0d1492a8d64f4b6a2","trace_id":"e79597256aba79d7fbc3a4c818faf7a7","span_id":"25dbdd3d5fc151bb","parent_span_id":"51eb138ad0d52e55","session":"ses_78cb8f408a59e3656398b902","agent":"default","user":null,"task":null,"ref":"dc3beb434424277dee21db78","model":"test-model","tool":"search","call_id":"call_6bbefd4909634980a1d0642405eea47b","risk":"low","arguments":{"q":"tea"},"redacted":[],"verdict":"allowed","reason":null,"detail":null,"rule":null,"shadow":false,"cost_micro_usd":0,"rules_version":"77d24a23dc69","attempt":0,"named_task":null,"run_by":"client","approval_id":null,"repairs":[],"notes":[]}');
INSERT INTO toolrein.audit VALUES (6, 1, 1798510828.5682192, 'verdict', 'ses_78cb8f408a59e3656398b902', 'default', 'wipe', 'denied', '9996772df5366593062f730d', 'a8dffef84fced06c660e73faec5618e225a7677e518a39f28f973be2236960a8', '62ab432a0fccdbf2f620e740acd8588d1ccc3c3ec14f33b13968ee389216d6c5', '{"kind":"verdict","time":1798510828.5682192,"request_id":"req_e2989da0d1492a8d64f4b6a2","trace_id":"e79597256aba79d7fbc3a4c818faf7a7","span_id":"d078ac5d3bd613d0","parent_span_id":"51eb138ad0d52e55","session":"ses_78cb8f408a59e3656398b902","agent":"default","user":null,"task":null,"ref":"9996772df5366593062f730d","model":"test-model","tool":"wipe","call_id":"call_50fe3eaadff3411e86515ab9b56b2412","risk":"low","arguments":{},"redacted":[],"verdict":"denied","reason":"rate","detail":"it would pass the limit of 0 calls per hour for this tool; waiting will not free it up","rule":"rules.yaml:4","shadow":false,"cost_micro_usd":0,"rules_version":"77d24a23dc69","attempt":0,"named_task":null,"run_by":"client","approval_id":null,"repairs":[],"notes":[]}');
INSERT INTO toolrein.audit VALUES (7, 1, 1798510828.5759263, 'request', 'ses_5734a69bd97ed19f5f97781d', 'default', NULL, NULL, NULL, '62ab432a0fccdbf2f620e740acd8588d1ccc3c3ec14f33b13968ee389216d6c5', '8e1d099a093e85bfcc071ad4a17444d1c35dd7bc04b8c40edb29d36bc993dd6e', '{"kind":"request","time":1798510828.5759263,"request_id":"req_e24540a5a14606699d41c02e","trace_id":"014edbd05639076b193dc85d98b4b281","span_id":"b6b67d19aa208ddd","parent_span_id":null,"session":"ses_5734a69bd97ed19f5f97781d","agent":"default","user":null,"task":null,"dialect":"chat","provider":"openai","server":"127.0.0.1:37745","model":"test-model","stream":false,"rules_version":"77d24a23dc69","tools_offered":["send_email"],"tools_hidden":[],"named_task":null,"attempt":0,"reask":null,"status":200,"error":null,"refusal":null,"upstream_retries":0,"response_id":"chatcmpl-1","response_model":"test-model","finish_reasons":["tool_calls"],"usage":{"input":10,"output":5,"cache_read":0,"cache_write":0,"reasoning":0,"estimated":false},"cost_micro_usd":null,"saved_tokens":0,"saved_micro_usd":0,"masked":0,"duration_ms":1.13,"upstream_ms":0.84,"first_chunk_ms":0.75}');
INSERT INTO toolrein.audit VALUES (8, 1, 1798510828.576925, 'verdict', 'ses_5734a69bd97ed19f5f97781d', 'default', 'send_email', 'pending', 'c17b28d8aa2402e322471b8e', '8e1d099a093e85bfcc071ad4a17444d1c35dd7bc04b8c40edb29d36bc993dd6e', '5aeaa7e436982c7e72cfc1ca66a95a8c224875f230a38715bd73abb9326fad4a', '{"kind":"verdict","time":1798510828.576925,"request_id":"req_e24540a5a14606699d41c02e","trace_id":"014edbd05639076b193dc85d98b4b281","span_id":"cee75b6b2f02ebbc","parent_span_id":"b6b67d19aa208ddd","session":"ses_5734a69bd97ed19f5f97781d","agent":"default","user":null,"task":null,"ref":"c17b28d8aa2402e322471b8e","model":"test-model","tool":"send_email","call_id":"call_c98963d01dc0441c8f8b","risk":"medium","arguments":{"to":"[REDACTED:email]","body":"The teapot has shipped."},"redacted":["email"],"verdict":"pending","reason":"approval","detail":"it needs a person''s approval (its risk is medium)","rule":"rules.yaml:5","shadow":false,"cost_micro_usd":0,"rules_version":"77d24a23dc69","attempt":0,"named_task":null,"run_by":"client","approval_id":"apr_469f79e3701a","repairs":[],"notes":[]}');
INSERT INTO toolrein.calls VALUES ('\xd0f924270352d10c9f26e6b899bb85a3', '\xe947e4e604943340565596f51473c70de16cbca41e79b68957ede542dc965493952b3e10248c0591836581e32e87c7ae57b40b6f49690ea7735e0ae086fa51cf4f94e706768f5e6082f51a28feb36ff60ab285ec59237f09383c105fcd9f58e13aca7de9393d8e272c27fe9eb3117a1f6625fb1d083a85bfe669a801f250651afb827599114f336f81cc628f74d2bf1b1f88169439b3cba0f753e5bedb4d13b35102cea2043ba6cb987fdc853637b28a6eb9f6a3635d41c77cf0e0ed9fce5e2769b67edce5ac059981284b291a77e28101622c0d556bfec0e19464c54ca6e7739dc78ff7232e87c630ef7488fa4fea86fe26e28882da6ee98e2ca64fc809b7d76339332fbfbae4848ccd189022965d5975d21218f4483e8729edaf30993b1924b5cb875d2471b75e33027846a851e3c711ecbeaa4f9f6754e090f7ff7b8802a59bf2185751ef3ad8f5e2bd3295f078c7caed20a78d77bee00c4c85ae2f9c45c1a72a388eb0f3d1cbd23bf0abf47fbe', NULL, 1801102828.5690224);
INSERT INTO toolrein.counters VALUES ('\xce6aff7759a50c62af911e38b672fcea', 1798514428.5682192, '0', '1000000');
INSERT INTO toolrein.journal VALUES ('\x3d6e3b6e5e1397f551708cebedb3a8ec', '\x41731b3edf2fd6405f8f0d1b0236fed6', 1801102828.5627916, '\xe947e4e604943340565596f51473c70d213130b8267fc2df15d854b23c323678944eb9c002709f89d5c8b17b58bc43a6932d08b8ee7e35dc1e4a75edce3f50b439befbe0109d5bada3a984bf0010117bffa3c2c9c8b5a9d16f95a0e0ed40febf90eddfca7d61caac0663370c3a8ecb8610f869f78288fda57823f6bd5685d07a7c8dfadc249c7f67e8ad50badfae96d589f05bcd952c3cbd7b8a7e05106b0fe730054f4e5c17a9620e71b7df92a60191ad6a1322cb93a868c36d8c5edcf0f0db19fec88b1c877313af45053fc90ddd3e636ec2eedf214a3cb9ee46fedaded506e9aa3cd87142f383b6d8d5253be3f5735f4d58d1a381d724ce6225c56728449404684447d6d3b4745d9dfc02898b0096db49fd5c1486028bd1ccff9f4f8c9b50830ce9c58cb3d90065d4ac5c6e93ddc5437044089010ed0d6964bfea59ee72e5c5f94544d9bc95c43a19bda3fd057831029e85ee9db7661dacbbcc5767ad55ec2f83d62d0947cc4efbdb73b536c892b47f71cd1ba06c6d93cb104ee2cd18bd56cd5c8a86cd5152fa3201e8cccc987e66ea6d17077c9995fce411d7f82ee25656b423693b4b0ef57bb9bde39412c297cafb122d5c6b35cd31ebe29f1187e189ba5e4be94c8f7b5dbdb39d6f6cc078f2fd18288a9f4c3178a8e28dffaad1df105f8f90db1dce0497a22c2e3f27d3279c2150bdde321855c89d89daf00a3fb1df1c2483e40b94ed34f4c2b535');
INSERT INTO toolrein.journal VALUES ('\xb0c895a8cc9077a0c958a2cbed5491aa', '\x0ecd77988da287d8ad5c2de0cf003b69', 1801102828.5716496, '\xe947e4e604943340565596f51473c70d77f71e83b63a31ad88600fab018076f94954dd6582b93d7f8384a749cadbc5c40bf74d2314d9c4dc2c210cf93f9c098c81e8d4077923120e8a22a2d887987233dcf3f4f14884fc166554c62b955c65e5a657b00a6055cd4ca811266dbf8220f6acfb61e9aa0a72e0d2ba637c2761e200fc5c7d1da7610e62b55a58cef602ff8be512eb4c31c43e74a162f712e4b86f3e76ab4553447fcca283d8b653ebc43b276f07495e7334b72d8db79242b7dea6118a2fa873842d1e9b5161efd18e68b4af6b4f33096639d5ee0cfddd8664916c68c1afe1f4e06719d834776ac0ae19d4ae598d37c6f89528fcbc4e3d4161bfdfa88cf1c8f56a26a978c344fb87d0fe5b50612c88fa43cfdf698fe0aa6cda5784fc1e7d8dc60c20facdcd9b75b6d709dec2c10b1c0fd3a92a51378d85cd47c20bb5f7312a17f834ef58f351cc476d071ff91a2044e05ab388e396757b9165c8df988e0ffbdedc493e6864292d74be9fc5ccf5cd249ecb83ce70cadf4a9097a164779102cb1503d546e9278ca363b2bc5663261b3882545de1a6e25a26cb004a6cfdc129fc');
INSERT INTO toolrein.marks VALUES ('\x442861e288b80298d06ae1858bb8245f', '\xe947e4e604943340565596f51473c70df052aa3312a58995628bf78e784a20e52592c237121b0b1bdf9c5496501029d1cb67968e177b444023d10ed4e8b50e634c7a2e977ecf2446', 1798514428.5375843);
INSERT INTO toolrein.marks VALUES ('\xf49dace284598cf3ea9d30ba32d5556d', '\xe947e4e604943340565596f51473c70dae021638a548e3bf339cb56713a2effec9462caf87f3fcc78a1559bc55ec952c2180f06a5c329d1ad61afbaa54fac007a08ab6e60fe3aeee', 1801102828.5627916);
INSERT INTO toolrein.marks VALUES ('\x31716a9bd571fd467056a11d5fc81cb9', '\xe947e4e604943340565596f51473c70d93210db91b8cf63c29b834d7e833d962b8f812f7e60c49ebbf37811e01016deb15df7a410c9ff5440c649c1686941fd765fba3ef1dfbcc19', 1798514428.5665655);
INSERT INTO toolrein.marks VALUES ('\x174aba7f20e11a2edafe04cf9900e2f5', '\xe947e4e604943340565596f51473c70d9a1bb34aefc0993f7a064dbcf88d4c6e6a53d808a95c6a90c9392bde04c5055dad57f0a47e7a2608de29218c64a58d1eb1beaa1b69a3a8ff', 1798514428.575259);
INSERT INTO toolrein.marks VALUES ('\xab97d8324d04860d1cb938e7b5226c7c', '\xe947e4e604943340565596f51473c70dc48a7e5adcf2484558fb9a105a40ed93bdc50fb41e92996d38babf35', 1798510831.5780537);
INSERT INTO toolrein.meta VALUES ('format', '1');
INSERT INTO toolrein.meta VALUES ('key_check', '6b295e3ab98a15196b034c030ed8b335c7e82cbe670b6bf3ac900a758e4c9a02');
SELECT pg_catalog.setval('toolrein.news_seq_seq', 1, false);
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
CREATE TRIGGER decided AFTER UPDATE ON toolrein.approvals FOR EACH ROW WHEN (((old.waiting_since IS NOT NULL) AND (new.waiting_since IS NULL))) EXECUTE FUNCTION toolrein.announce_decision();
