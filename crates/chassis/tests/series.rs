use weir_chassis::store::SeriesStore;
use weir_core::id::JobId;
use weir_core::series::CHUNK_BYTES;

fn chunk(mark: u8) -> Vec<u8> {
    vec![mark; CHUNK_BYTES]
}

#[test]
fn each_job_has_its_own_series_until_it_is_dropped() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let store = SeriesStore::open(folder.path())?;
    let jobs = ["main/a", "main/../a", "main/주문"].map(JobId::from);
    for (job, mark) in jobs.iter().zip(1..) {
        store.update(job, Vec::new(), |chunks| {
            chunks.extend([(1, chunk(mark)), (58, chunk(mark))])
        })?;
    }
    store.update(&jobs[0], vec![1], |chunks| {
        chunks.values_mut().flatten().for_each(|byte| *byte += 8)
    })?;
    let first = store.load_all(&jobs[0])?;
    assert_eq!([&first[&1], &first[&58]], [&chunk(9), &chunk(1)]);

    store.keep_only(&jobs[1..])?;
    assert!(store.load_all(&jobs[0])?.is_empty());
    assert_eq!(store.load_all(&jobs[1])?[&1], chunk(2));
    Ok(())
}

#[test]
fn the_series_of_the_first_format_are_taken_over() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let first_format = folder.path().join("series");
    let db = sled::open(&first_format)?;
    db.insert(b"\0\0\0\x06main/a\x01", chunk(1))?;
    db.insert(b"\0\0\0\x06main/a\x3a", chunk(2))?;
    db.insert(b"\0\0\0\x07main/ab\x01", chunk(3))?;
    db.flush()?;
    drop(db);

    // sled lets go of its lock only once its threads have ended.
    std::fs::File::open(first_format.join("db"))?.lock()?;
    let store = SeriesStore::open(folder.path())?;
    let [a, ab] = [
        store.load_all(&"main/a".into())?,
        store.load_all(&"main/ab".into())?,
    ];
    assert_eq!([&a[&1], &a[&58], &ab[&1]], [1, 2, 3].map(chunk).each_ref());
    assert!(!first_format.exists());
    Ok(())
}
