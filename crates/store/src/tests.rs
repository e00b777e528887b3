use takt_settings::S3;

use super::*;

#[test]
fn a_folder_keeps_files_under_any_name() {
    let work = tempfile::tempdir().unwrap();
    std::fs::create_dir(work.path().join("plant")).unwrap();
    let root = work.path().join("plant/../a store 100%");
    let store = Store::open(&Location::Folder(root.clone())).unwrap();
    assert_eq!(store.list("").unwrap(), []);
    assert!(!root.exists());
    for name in ["..", "a/b", "车床 1", "50%2F", "x#1", "a=b?*", "tab\t"] {
        let key = format!("things/{}/file", escape(name));
        assert!(store.create(&key, "first").unwrap());
        assert!(!store.create(&key, "second").unwrap());
        assert_eq!(store.get_range(&key, 1..3).unwrap().unwrap(), "ir");
        store.put(&key, "third").unwrap();
        assert_eq!(store.get(&key).unwrap().unwrap(), "third");
        assert!(root.join(&key).is_file());
        let listed = store.list("").unwrap();
        assert_eq!((listed.len(), &listed[0].key), (1, &key));
        assert_eq!(store.folders("").unwrap(), ["things"]);
        assert_eq!(
            unescape(&store.folders("things").unwrap()[0]).unwrap(),
            name
        );
        store.delete(&key).unwrap();
        store.delete(&key).unwrap();
        assert_eq!(store.get(&key).unwrap(), None);
        assert!(!root.join("things").exists());
    }
    assert_eq!(root.join(folder::DRAFTS).read_dir().unwrap().count(), 0);
}

#[test]
fn without_both_keys_there_is_no_client() {
    let s3 = S3 {
        endpoint: Some("http://127.0.0.1:9".into()),
        ..S3::default()
    };
    let open = |set: &[&str]| {
        let environment = |name: &str| set.contains(&name).then(|| "key".into());
        bucket::open("bucket", &s3, environment).map(drop)
    };
    let (id, secret) = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY");
    assert!(open(&[]).unwrap_err().contains(id));
    assert!(open(&[id]).unwrap_err().contains(secret));
    assert_eq!(open(&[id, secret]), Ok(()));
}
