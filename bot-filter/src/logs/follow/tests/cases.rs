//! One thing at a time that can happen to a followed log.

use std::{fs, io::Write, thread, time::Duration};

use nix::sys::stat::Mode;

use super::site::Site;
use crate::logs::follow::{files, tail::Tail};

#[test]
fn renames_lose_no_line() {
    let mut site = Site::new();
    let text = site.lines(0..4);
    let length = text.len() / 4;
    site.append("log", &text[..length + 20]);
    assert_eq!(site.new_pages(), "");
    site.append("log", &text[length + 20..3 * length + 20]);
    assert_eq!(site.new_pages(), "/1/2");

    site.rename("log", "log.1");
    site.append("log.1", &text[3 * length + 20..]);
    site.append("log", &site.lines([4]));
    site.append("log.3.gz", &site.lines([9]));
    assert_eq!(site.new_pages(), "/3/4");

    // This is what compressing it at once looks like.
    site.rename("log", "gone");
    fs::remove_file(site.path("gone")).unwrap();
    site.append("log", &site.lines([5]));
    assert_eq!(site.new_pages(), "/5");

    // A rotated file that takes an older one's place has replaced no lines.
    site.rename("log", "log.1");
    site.append("log.1", &site.lines([6]));
    assert_eq!(site.new_pages(), "/6");
}

#[test]
fn the_same_request_counts_on_both_sides_of_a_rotation_but_a_copy_there_does_not() {
    let mut site = Site::followed();
    site.wait(-5);
    site.append("log", &site.lines([0]));
    assert_eq!(site.new_pages(), "/0");
    site.wait(5);
    site.rename("log", "log.9");
    site.write("log", &site.read("log.9"));
    assert_eq!(site.new_pages(), "");

    let mut site = Site::followed();
    site.append("log", &site.lines([1, 1]));
    assert_eq!(site.new_pages(), "/1/1");
    for (page, rotated) in [(2, "log.1"), (3, "old-20260101")] {
        site.rename("log", rotated);
        site.append("log", &site.lines([1, page]));
        assert_eq!(site.new_pages(), format!("/1/{page}"));
        site.append(rotated, &site.lines([1, page]));
        assert_eq!(site.new_pages(), format!("/1/{page}"));
    }
    site.rename("log", "log.bak");
    site.write("log", &site.read("log.bak"));
    assert_eq!(site.new_pages(), "");
}

const EDITS: [fn(&str) -> String; 7] = [
    |text| text.into(),
    |text| text.split_inclusive('\n').flat_map(|line| [line, line]).collect(),
    |text| text.split_once('\n').unwrap().1.into(),
    |text| text[2..].into(),
    |text| text.replacen("GET /", "GET /edited", 1),
    |text| text.replace("GET /", "GET /edited"),
    |text| text.replace("113.9", "113.0"),
];

/// Each clears the way for a copy, and returns where to write it and where it then goes.
const PLACES: [fn(&Site) -> [&'static str; 2]; 6] = [
    |_| ["log", "log"],
    |_| ["hidden", "log"],
    |_| ["log.new", "log"],
    |_| ["log.copy", "log.copy"],
    |site| {
        site.rename("log", "log.bak");
        ["log", "log"]
    },
    |site| {
        fs::remove_file(site.path("log")).unwrap();
        ["log", "log"]
    },
];

#[test]
fn no_copy_counts_whatever_its_edits_and_place_and_even_half_done() {
    for (edit, place) in (0..EDITS.len()).flat_map(|edit| (0..6).map(move |place| (edit, place))) {
        for (is_followed_first, is_seen_half_done) in [(true, false), (true, true), (false, true)] {
            let mut site = if is_followed_first { Site::followed() } else { Site::new() };
            site.wait(-5);
            site.append("log", &site.lines(0..6));
            assert_eq!(site.new_pages().len(), if is_followed_first { 12 } else { 0 });
            site.wait(5);
            let copy = EDITS[edit](&site.read("log"));
            let [name, last_name] = PLACES[place](&site);
            site.write(name, "");
            for part in copy.as_bytes().chunks(100) {
                if is_seen_half_done {
                    assert_eq!(site.new_pages(), "", "{edit} {place}");
                    site.wait(3);
                }
                site.open(name).write_all(part).unwrap();
            }
            site.rename(name, last_name);
            site.append("log", &site.lines([7, 7]));
            assert_eq!(site.new_pages(), "/7/7", "{edit} {place}");
        }
    }
}

#[test]
fn a_rewrite_in_the_same_second_counts_only_what_is_unlike_the_old_lines() {
    for edit in &EDITS[2..] {
        for name in ["log", "hidden"] {
            let mut site = Site::followed();
            site.append("log", &site.lines([1; 6]));
            assert_eq!(site.new_pages(), "/1".repeat(6));
            site.write(name, &(edit(&site.read("log")) + &site.line("192.0.2.1", "/new")));
            site.rename(name, "log");
            assert_eq!(site.new_pages(), "/new");
        }
    }
}

#[test]
fn a_copy_of_more_than_is_remembered_does_not_count() {
    let mut site = Site::new();
    site.wait(-100);
    for _ in 0..100 {
        site.append("log", &site.lines(0..50));
        site.wait(1);
    }
    assert_eq!(site.new_pages(), "");
    site.write("log.copy", &(site.read("log") + &site.lines([1])));
    assert_eq!(site.new_pages(), "/1");

    let mut site = Site::followed();
    site.wait(-5000);
    for _ in 0..5000 {
        site.append("log", &site.lines([1]));
        site.wait(1);
    }
    assert_eq!(site.new_pages().len(), 10_000);
    site.write("log.copy", &(site.read("log") + &site.lines([2])));
    assert_eq!(site.new_pages(), "/2");
}

#[test]
fn a_copy_that_is_kept_up_to_date_never_counts_even_if_it_is_read_first() {
    let mut site = Site::followed();
    for page in 0..6 {
        let line = site.lines([page]);
        let names = if page == 3 { ["log.copy", "log"] } else { ["log", "log.copy"] };
        let pages = names.map(|name| {
            site.append(name, &line);
            site.new_pages()
        });
        assert_eq!(pages, [format!("/{page}"), String::new()]);
        site.wait(10);
    }
}

#[test]
fn a_rotated_log_that_is_appended_to_the_new_one_does_not_count() {
    let mut site = Site::followed();
    site.append("log", &site.lines([1]));
    site.rename("log", "old");
    for _ in 0..3 {
        site.wait(3);
        site.append("log", &site.lines([2]));
        site.look();
    }
    site.append("log", &(site.read("old") + &site.lines([3])));
    assert_eq!(site.new_pages(), "/3");
}

#[test]
fn other_logs_and_identical_requests_count() {
    let mut site = Site::followed();
    site.append("log", &site.lines([1, 1]));
    site.append("log.second", &site.lines([2]));
    assert_eq!(site.new_pages(), "/1/1/2");
    site.wait(-60);
    site.write("elsewhere", &site.lines([3, 4]));
    site.rename("elsewhere", "log.moved");
    site.wait(63);
    assert_eq!(site.new_pages(), "/3/4");
    for name in ["log", "log.second", "log"] {
        site.append(name, &site.lines([5]));
        assert_eq!(site.new_pages(), "/5");
    }
}

#[test]
fn lines_with_no_time_are_not_repeated_by_a_rewrite_and_count_again_after_it() {
    let mut site = Site::followed();
    let line = "{\"ip\":\"203.0.113.9\",\"uri\":\"/1\",\"status\":200}\n";
    site.append("log", &line.repeat(3));
    assert_eq!(site.new_pages(), "/1/1/1");
    site.write("log", &line.repeat(2));
    assert_eq!(site.new_pages(), "");
    site.wait(3);
    site.append("log", line);
    assert_eq!(site.new_pages(), "/1");
}

#[test]
fn a_cut_address_that_the_next_line_completes_is_skipped_and_so_is_its_copy() {
    let mut site = Site::followed();
    site.append("log", &(site.lines([1]) + "20"));
    assert_eq!(site.new_pages(), "/1");
    site.append("log", &(site.line("3.0.113.9", "/2") + &site.lines([3])));
    assert_eq!((site.new_pages(), site.skipped()), ("/3".into(), 1));
    site.write("log.copy", &site.read("log"));
    assert_eq!(site.new_pages(), "");
}

#[test]
fn a_look_in_the_middle_of_a_write_finds_no_cut() {
    const LINES: usize = 2000;
    // Each line is longer than a page, so the file grows in steps while it is written.
    let line = "x".repeat(5000) + "\n";
    let site = Site::new();
    let mut log = site.open("log");
    let mut tail = Tail::new(fs::File::open(site.path("log")).unwrap());
    let (mut block, mut bytes_read) = (Vec::new(), 0);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for _ in 0..LINES {
                log.write_all(line.as_bytes()).unwrap();
                // A reader that has fallen behind never looks at the file's end.
                thread::sleep(Duration::from_micros(50));
            }
        });
        loop {
            let is_last_look = writer.is_finished();
            let growth = tail.read_new_lines(&mut block).unwrap();
            bytes_read += block.len();
            assert!(growth.continuations.is_empty(), "a line is in doubt at {bytes_read}");
            if is_last_look && !tail.is_behind() {
                break;
            }
        }
    });
    assert_eq!(bytes_read, LINES * line.len());
}

#[test]
fn the_rest_of_a_line_that_a_rotation_cut_is_skipped() {
    for rotate in [|site: &Site| site.write("log", ""), |site: &Site| site.rename("log", "log.1")] {
        let mut site = Site::followed();
        site.append("log", "20");
        site.look();
        rotate(&site);
        site.append("log", &site.lines([1, 2])[2..]);
        assert_eq!((site.new_pages(), site.skipped()), ("/2".into(), 1));
    }
}

#[test]
fn a_file_that_has_regrown_is_read_from_its_start_even_with_the_same_first_lines() {
    let mut site = Site::followed();
    let start = site.lines(10..30);
    site.append("log", &(start.clone() + &site.line("192.0.2.100", "/a")));
    site.look();
    site.wait(1);
    // The old offset is now two bytes into the last line.
    site.write("log", &(start + &site.line("192.0.2.1", "/b") + &site.lines([1])));
    assert_eq!(site.new_pages(), "/b/1");
}

#[test]
fn a_container_s_last_piece_is_never_read_alone() {
    let cri = |mark, text: &str| format!("2026-01-01T00:00:00Z stdout {mark} {text}");
    let head = cri('P', &format!("192.0.2.5 - {}\n", "x".repeat(16 << 10)));
    let rotations: [fn(&Site); 3] =
        [|_| (), |site| site.write("log", ""), |site| site.rename("log", "log.1")];
    for (rotate, earlier_lines) in rotations.into_iter().flat_map(|it| [(it, 0), (it, 3000)]) {
        let mut site = Site::new();
        site.wait(-5);
        site.append("log", &(cri('F', &site.lines([0])).repeat(earlier_lines) + &head));
        site.wait(5);
        site.look();
        rotate(&site);
        site.append("log", &cri('F', &site.line("198.51.100.7", "/forged")));
        site.append("log", &cri('F', &site.lines([1])));
        let (mut requests, _) = site.look();
        requests.retain(|(address, _)| address != "192.0.2.5");
        assert_eq!(requests, [("203.0.113.9".into(), "/1".into())]);
    }
}

#[test]
fn a_quiet_log_that_is_renamed_is_still_read_and_a_deleted_one_is_closed() {
    let mut site = Site::followed();
    let mut server = site.open("log");
    site.wait(1000);
    site.look();
    site.rename("log", "old");
    for (wait, is_deleted, pages) in [(1, false, "/1"), (900, false, "/1"), (900, true, "")] {
        if is_deleted {
            fs::remove_file(site.path("old")).unwrap();
        }
        site.look();
        site.wait(wait);
        site.look();
        server.write_all(site.lines([1]).as_bytes()).unwrap();
        assert_eq!(site.new_pages(), pages);
    }
}

#[test]
fn a_hole_is_crossed_at_once_and_written_zeros_hold_up_no_other_log() {
    let mut site = Site::followed();
    site.open("log").set_len(1 << 36).unwrap();
    site.append("log", &site.lines([1]));
    assert_eq!((site.look().0.len(), site.look().0.len()), (0, 1));

    site.append("log", &("\0".repeat(3 << 20) + &site.lines([2])));
    site.append("log.second", &site.lines([3]));
    assert_eq!(site.new_pages(), "/3/2");
}

#[test]
fn opening_a_fifo_or_a_device_fails_at_once() {
    let site = Site::new();
    nix::unistd::mkfifo(&site.path("log"), Mode::S_IRWXU).unwrap();
    for path in [site.path("log"), "/dev/zero".into()] {
        assert_eq!(files::open(&path).unwrap_err().to_string(), "it is not a plain file");
    }
}
