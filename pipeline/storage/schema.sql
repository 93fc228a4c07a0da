-- Format 2. docs/dive.md describes each table. A change to a released format needs a new version.
-- A format 1 dive lacks the tables after `boxes`, and opens as if they were empty.

CREATE TABLE about (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL  -- JSON
) WITHOUT ROWID;

-- Every frame that was tracked, which distinguishes an empty frame from a missing one.
CREATE TABLE frames (
    frame INTEGER PRIMARY KEY,
    time_s REAL NOT NULL,
    dark INTEGER NOT NULL,
    saturated INTEGER NOT NULL,  -- the track limit was reached, so a count here is a lower bound
    -- The camera's motion since the previous frame; NULL if it could not be estimated.
    camera_a REAL,
    camera_b REAL,
    camera_c REAL,
    camera_d REAL,
    telemetry TEXT  -- JSON: current sensor values by column name
);

-- Users' commands, so that the dive can be tracked again.
CREATE TABLE orders (
    frame INTEGER NOT NULL,
    body TEXT NOT NULL  -- JSON
);

-- Events that the pilot marked.
CREATE TABLE marks (
    frame INTEGER NOT NULL,
    time_s REAL NOT NULL,
    label TEXT NOT NULL
);

CREATE TABLE species (
    track_id INTEGER PRIMARY KEY,
    name TEXT NOT NULL
);

CREATE TABLE boxes (
    frame INTEGER NOT NULL REFERENCES frames,
    track_id INTEGER NOT NULL,
    x REAL NOT NULL,
    y REAL NOT NULL,
    w REAL NOT NULL,
    h REAL NOT NULL,
    status TEXT NOT NULL,
    confidence REAL NOT NULL,
    PRIMARY KEY (frame, track_id)
) WITHOUT ROWID;

CREATE INDEX boxes_by_track ON boxes (track_id);

-- The detector's evidence about each track. A track has no row if the detector did not run.
CREATE TABLE tracks (
    track_id INTEGER PRIMARY KEY,
    fish_probability REAL NOT NULL,
    is_counted INTEGER NOT NULL,
    frame INTEGER NOT NULL,  -- in which the row was last updated
    summary TEXT NOT NULL,  -- JSON: the input of the second pass
    detector_score REAL,  -- the mean of its detections' scores
    detector_species TEXT NOT NULL DEFAULT ''  -- their score-weighted vote, with a user's model
);

-- Lengths from imported annotations, in their own unit. The key is the box rather than its track,
-- so that a merge or a split keeps the length, and redrawing the box discards it.
CREATE TABLE imported_lengths (
    frame INTEGER NOT NULL,
    x REAL NOT NULL,
    y REAL NOT NULL,
    w REAL NOT NULL,
    h REAL NOT NULL,
    length REAL NOT NULL,
    PRIMARY KEY (frame, x, y, w, h)
) WITHOUT ROWID;
