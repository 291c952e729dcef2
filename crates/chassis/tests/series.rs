use weir_chassis::store::SeriesStore;
use weir_core::id::JobId;

#[test]
fn each_job_has_its_own_series_until_it_is_removed() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let store = SeriesStore::open(folder.path())?;
    // One name begins another, and goes on with what looks like a place.
    let jobs = ["main/a", "main/a\u{1}", "main/주문"].map(JobId::from);
    for (job, mark) in jobs.iter().zip(0..) {
        store.update(job, Vec::new(), |chunks| {
            chunks.extend([(1, vec![mark]), (58, vec![mark])])
        })?;
    }
    store.update(&jobs[0], vec![1], |chunks| {
        chunks.values_mut().for_each(|chunk| chunk.push(9))
    })?;
    assert_eq!(
        store.load_all(&jobs[0])?,
        [(1, vec![0, 9]), (58, vec![0])].into()
    );
    assert_eq!(store.jobs()?, jobs);

    store.remove(&jobs[0])?;
    assert_eq!(store.jobs()?, jobs[1..]);
    assert_eq!(store.load_all(&jobs[1])?.len(), 2);
    Ok(())
}
