-- One run in rocprof v1's database. rocprof.json has the same rows.
CREATE TABLE rocTX (BeginNs INTEGER, EndNs INTEGER, pid INTEGER, tid INTEGER, Name TEXT, "Index" INTEGER, __section INTEGER,
    __lane INTEGER);
INSERT INTO rocTX VALUES (7000000100007, 7000000400011, 70, 70, 'step', 0, 0, 70), (7000000950013, 7000000950014, 70, 70, 'done', 1, 0, 70);
CREATE TABLE HSA (BeginNs INTEGER, EndNs INTEGER, pid INTEGER, tid INTEGER, Name TEXT, args TEXT, "Index" INTEGER, Data TEXT,
    __section INTEGER, __lane INTEGER);
INSERT INTO HSA VALUES (7000000010017, 7000000011019, 70, 70, 'hsa_agent_get_info', '({handle=31}, 17, 0x7ff0) = 0', 1, '', 3, 70);
CREATE TABLE HIP (BeginNs INTEGER, EndNs INTEGER, pid INTEGER, tid INTEGER, Name TEXT, args TEXT, "Index" INTEGER, Data TEXT,
    __section INTEGER, __lane INTEGER);
INSERT INTO HIP VALUES
    (7000000110023, 7000000130029, 70, 70, 'hipMemcpyAsync', '( dst(0x2000) src(0x1000) sizeBytes(1024) kind(1) stream(1))', 2, '', 2, 70),
    (7000000140031, 7000000150037, 70, 70, 'hipLaunchKernel',
        '( kernel(scale(float*, int)) numBlocks({z(1) y(2) x(4}) dimBlocks({z(1) y(1) x(64}) stream(1))', 3, '', 2, 70),
    (7000000410041, 7000000420043, 70, 70, 'hipLaunchKernel',
        '( kernel(scale(float*, int)) numBlocks({z(1) y(1) x(8}) dimBlocks({z(1) y(1) x(64}) stream(1))', 4, '', 2, 70);
CREATE TABLE OPS (BeginNs INTEGER, EndNs INTEGER, "dev-id" INTEGER, "queue-id" INTEGER, Name TEXT, pid INTEGER, tid INTEGER,
    "stream-id" INTEGER, "Index" INTEGER, Data TEXT, __section INTEGER, __lane INTEGER);
INSERT INTO OPS VALUES (7000000500047, 7000000600053, 2, 0, 'scale(float*, int)', 70, 70, 1, 3, '', 8, 1),
    (7000000610059, 7000000810061, 2, 0, 'scale(float*, int)', 70, 70, 1, 4, '', 8, 1);
CREATE TABLE COPY (BeginNs INTEGER, EndNs INTEGER, "dev-id" INTEGER, "queue-id" INTEGER, Name TEXT, pid INTEGER, tid INTEGER,
    "stream-id" INTEGER, "Index" INTEGER, Data TEXT, __section INTEGER, __lane INTEGER);
INSERT INTO COPY VALUES (7000000135067, 7000000185071, 2, 0, 'CopyHostToDevice', 70, 70, 1, 2, '', 1, 1);
CREATE TABLE KERN ("Index" INTEGER, KernelName TEXT);
