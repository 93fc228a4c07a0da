"""The review page's HTTP API. Each route takes the index of its dive as `?dive=`."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from aiohttp import web
from msgspec.structs import replace

from finwake.pipeline.review import media
from finwake.pipeline.review.actions import Action
from finwake.pipeline.review.grid import list_tracks
from finwake.pipeline.review.overview import read_progress
from finwake.pipeline.review.payloads import DirectCorrection, Drawing, TrackEdits, decode_payload
from finwake.pipeline.review.session import ReviewSession
from finwake.pipeline.review.suggestions import Suggester, Suggestions
from finwake.pipeline.runtime.processes import catch_stop_signals
from finwake.pipeline.species.species_list import SpeciesList
from finwake.pipeline.storage.corrections import CORRECTIONS_FILE, AddBoxes, SetSpecies
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.utils.paths import DATABASE_FILE, find_dives
from finwake.pipeline.web.endpoint import HttpEndpoint
from finwake.pipeline.web.server import create_app, serve_app
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array
from finwake.stages.species.classifier import TrainingSet

SIGNAL_POLL_INTERVAL_S = 0.1
MAX_OPEN_DIVES = 4  # the least recently used is closed, which releases its lock and its memory
MAX_SUGGESTION_WAIT_S = 1.0  # the grid then gets the previous suggestions, and asks again
MAX_CACHED_PROGRESS = 10_000

type DiveHandler = Callable[[web.Request, OpenDive], Awaitable[Any]]


class OpenDive:
    """A session with the threads that read its video."""

    def __init__(self, directory: Path, video_path: Path | None, suggester: Suggester) -> None:
        self.session, self.suggester = ReviewSession(directory, video_path), suggester
        self.suggestions_by_epoch: dict[int, Suggestions] = {}  # the latest, for one epoch
        self.frames = media.FrameCache(directory, video_path)
        self.crop_worker = media.VideoWorker(directory, video_path)
        self.inference_worker = media.VideoWorker(directory, video_path)
        self.latest_detections: dict[int, Array] = {}  # by frame, for one frame

    def close(self) -> None:
        for worker in (self.frames, self.crop_worker, self.inference_worker, self.suggester):
            worker.close()
        self.session.close()


class ReviewServer:
    """Serves a dive, or the dives in a directory.

    Args:
        training_set: The samples of a classifier file, from which suggestions start.
        species_list: The only names that may be given, if any.

    Raises:
        FinwakeError: `source` has no dive, or has one and it cannot be opened.
    """

    def __init__(
        self,
        source: Path,
        video_path: Path | None,
        training_set: TrainingSet | None = None,
        species_list: SpeciesList | None = None,
    ) -> None:
        self._training_set, self._species_list = training_set, species_list
        self._video_path, dives = video_path, find_dives(source)
        self._names = [name.encode(errors="replace").decode() for name in dives]
        self._directories = list(dives.values())
        self._executor = ThreadPoolExecutor(1)  # the only thread that uses sessions
        self._open_dives: dict[Path, OpenDive] = {}
        if len(self._directories) == 1:
            try:
                self._executor.submit(self._open_dive, self._directories[0]).result()
            except Exception as error:
                _raise_root_cause(error, self._directories[0])
                raise

    async def serve(self, endpoint: HttpEndpoint, on_ready: Callable[[], object]) -> None:
        """Serve until SIGINT, SIGTERM or SIGHUP."""
        app = create_app(endpoint, Path(__file__).with_name("static"))
        frame, track = r"frames/{frame:\d{1,12}}", r"tracks/{track:\d{1,12}}"
        routes: list[tuple[str, str, DiveHandler]] = [
            ("GET", "dive", lambda _, dive: self._run(dive.session.get_state)),
            ("GET", "revision", self._get_revision),
            ("GET", "overview", self._get_overview),
            ("GET", "integrity", self._check_integrity),
            ("GET", "tracks-csv", self._wait_for_tracks_csv),
            ("GET", frame, self._get_frame),
            ("GET", f"{frame}/image", self._get_frame_image),
            ("GET", f"{frame}/candidates", self._get_candidates),
            ("GET", "tracks", self._get_tracks),
            ("GET", f"{track}/crop", partial(self._get_crops, media.encode_crop)),
            ("GET", f"{track}/sequence", partial(self._get_crops, media.encode_crop_sequence)),
            ("POST", "corrections", self._post_correction),
            ("POST", "track-edits", self._post_track_edits),
            ("POST", "drawings", self._post_drawing),
            ("POST", "actions/{action}/{operation:remove|restore}", self._post_action_state),
        ]
        for method, path, handler in routes:
            app.router.add_route(method, f"/api/{path}", partial(self._handle_request, handler))
        app.router.add_get("/api/dives", self._get_dives)
        app.router.add_get("/api/species", self._complete_species)
        app.router.add_get("/api/progress", self._get_progress)
        with catch_stop_signals() as stop_signals:  # Windows has no `loop.add_signal_handler`
            async with serve_app(app, endpoint):
                on_ready()
                while not stop_signals:
                    await asyncio.sleep(SIGNAL_POLL_INTERVAL_S)

    def close(self) -> None:
        """Raise `FinwakeError` if a dive's `tracks.csv` cannot be written."""
        futures = [self._executor.submit(dive.close) for dive in list(self._open_dives.values())]
        self._executor.shutdown()
        for future in futures:
            future.result()

    def _open_dive(self, directory: Path) -> OpenDive:
        if not (dive := self._open_dives.pop(directory, None)):
            other_dives = [other for other in self._directories if other != directory]
            suggester = Suggester(directory, self._video_path, self._training_set, other_dives)
            dive = OpenDive(directory, self._video_path, suggester)
        self._open_dives[directory] = dive
        if len(self._open_dives) > MAX_OPEN_DIVES:
            self._open_dives.pop(next(iter(self._open_dives))).close()
        return dive

    async def _run[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.wrap_future(self._executor.submit(function, *arguments))

    def _get_directory(self, request: web.Request) -> Path:
        text = request.query.get("dive", "0")
        if not (text.isdecimal() and len(text) < 10 and int(text) < len(self._directories)):
            raise FinwakeError(f"dive must be from 0 to {len(self._directories) - 1}, got {text}")
        return self._directories[int(text)]

    async def _handle_request(self, handler: DiveHandler, request: web.Request) -> web.Response:
        directory = self._get_directory(request)
        try:
            result = await handler(request, await self._run(self._open_dive, directory))
        except Exception as error:
            await asyncio.to_thread(_raise_root_cause, error, directory)
            raise
        if isinstance(result, bytes):
            return web.Response(body=result, content_type="image/jpeg")
        return web.json_response(result)

    async def _get_dives(self, _: web.Request) -> web.Response:
        return web.json_response(
            {"names": self._names, "has_species_list": bool(self._species_list)}
        )

    async def _complete_species(self, request: web.Request) -> web.Response:
        text, species_list = request.query.get("text", ""), self._species_list
        taxa = await asyncio.to_thread(species_list.complete_name, text) if species_list else []
        return web.json_response([taxon._asdict() for taxon in taxa])

    def _resolve_species(self, name: str) -> str:
        return self._species_list.resolve_name(name) if self._species_list else name

    async def _get_progress(self, request: web.Request) -> web.Response:
        return web.json_response(
            await asyncio.to_thread(_get_progress, self._get_directory(request))
        )

    async def _get_revision(self, _: web.Request, dive: OpenDive) -> dict[str, Any]:
        return {"session_id": dive.session.id, "revision": dive.session.revision}

    async def _get_overview(self, _: web.Request, dive: OpenDive) -> dict[str, Any]:
        return await self._run(lambda: dive.session.get_overview().serialize(dive.session.fps))

    async def _check_integrity(self, _: web.Request, dive: OpenDive) -> dict[str, Any]:
        await asyncio.to_thread(_check_integrity, dive.session.dive.directory)
        return {}

    async def _wait_for_tracks_csv(self, _: web.Request, dive: OpenDive) -> dict[str, Any]:
        latest_write = asyncio.wrap_future(dive.session.writer.latest_write)
        return {"write_error": await asyncio.shield(latest_write)}

    async def _get_frame(self, request: web.Request, dive: OpenDive) -> dict[str, Any]:
        frame_index = int(request.match_info["frame"])
        return await self._run(dive.session.get_frame, frame_index, "backward" in request.query)

    async def _get_frame_image(self, request: web.Request, dive: OpenDive) -> bytes:
        return await asyncio.wrap_future(
            dive.frames.request_image(int(request.match_info["frame"]))
        )

    async def _get_candidates(self, request: web.Request, dive: OpenDive) -> list[Any]:
        from finwake.pipeline.review import inference  # ONNX Runtime loads slowly

        index = int(request.match_info["frame"])
        if (detections := dive.latest_detections.get(index)) is None:
            future = dive.inference_worker.submit(inference.detect_boxes, index, dive.session.fps)
            detections = await asyncio.wrap_future(future)
            dive.latest_detections = {index: detections}
        tracks = (await self._run(dive.session.get_frame, index))["tracks"]
        boxes = [tuple(row[name] for name in "xywh") for row in tracks if row["status"] == "seen"]
        return inference.select_candidates(detections, boxes)

    async def _get_tracks(self, _: web.Request, dive: OpenDive) -> dict[str, Any]:
        session = dive.session
        overview, epoch, future = await self._run(
            lambda: (
                session.get_overview(),
                session.track_id_epoch,
                dive.suggester.request_suggestions(session.revision, [*session.dive.corrections]),
            )
        )
        await asyncio.to_thread(wait, [future], MAX_SUGGESTION_WAIT_S)
        if is_current := future.done() and not future.cancelled():
            dive.suggestions_by_epoch = {epoch: future.result()}
        suggestions = dive.suggestions_by_epoch.get(epoch, Suggestions({}, {}))
        return {
            "tracks": list_tracks(overview, suggestions),
            "track_id_epoch": epoch,
            "is_suggesting": not is_current,
            "suggestion_error": suggestions.error_message,
        }

    async def _get_crops(
        self, encode: Callable[..., bytes], request: web.Request, dive: OpenDive
    ) -> bytes:
        track = await self._run(dive.session.read_track_boxes, int(request.match_info["track"]))
        return await asyncio.wrap_future(dive.crop_worker.submit(encode, track))

    async def _post_correction(self, request: web.Request, dive: OpenDive) -> dict[str, Any]:
        correction = decode_payload(await request.read(), DirectCorrection)
        if isinstance(correction, SetSpecies):
            correction = replace(correction, species=self._resolve_species(correction.species))
        return await self._apply_change(dive, dive.session.apply_correction, correction)

    async def _post_track_edits(self, request: web.Request, dive: OpenDive) -> dict[str, Any]:
        body: TrackEdits = decode_payload(await request.read(), TrackEdits)
        species: dict[int, str | None] = {}
        for edit in body.edits:
            name = edit.species and self._resolve_species(edit.species)
            species |= dict.fromkeys(edit.track_ids, name)
        return await self._apply_change(
            dive, dive.session.edit_tracks, species, body.track_id_epoch, body.frame
        )

    async def _post_drawing(self, request: web.Request, dive: OpenDive) -> dict[str, Any]:
        from finwake.pipeline.review import inference

        drawing: Drawing = decode_payload(await request.read(), Drawing)
        if not (box := drawing.box):
            if not drawing.point:
                raise FinwakeError("a drawing needs a box or a point")
            box = await asyncio.wrap_future(
                dive.inference_worker.submit(
                    inference.detect_clicked_box, drawing.frame, drawing.point
                )
            )
        boxes = await asyncio.wrap_future(
            dive.inference_worker.submit(inference.retrack_box, drawing.frame, box, drawing.seconds)
        )
        correction = AddBoxes(boxes, drawing.fish)
        return await self._apply_change(dive, dive.session.add_boxes, correction, drawing.species)

    async def _post_action_state(self, request: web.Request, dive: OpenDive) -> dict[str, Any]:
        arguments = request.match_info["action"], request.match_info["operation"] == "remove"
        return await self._apply_change(dive, dive.session.set_action_removed, *arguments)

    async def _apply_change(
        self, dive: OpenDive, change: Callable[..., Action], *arguments: object
    ) -> dict[str, Any]:
        def apply_and_serialize() -> dict[str, Any]:
            if dive not in self._open_dives.values():
                raise FinwakeError("the dive was closed before the change was saved: try again")
            session, action = dive.session, change(*arguments)
            return {
                "action": action.serialize(),
                "state": session.get_state(),
                "write_error": "" if session.is_large else session.writer.latest_write.result(),
            }

        return await self._run(apply_and_serialize)


def _check_integrity(directory: Path) -> None:
    DiveDatabase(directory).close()


def _raise_root_cause(error: Exception, directory: Path) -> None:
    """Raise `FinwakeError` if `error` comes from the file system or from a corrupt dive.

    Review reads rows before the integrity check, so corruption can cause any exception.
    """
    if isinstance(error, OSError):
        raise FinwakeError(f"{error.filename or directory}: {error.strerror}") from error
    if not isinstance(error, FinwakeError | web.HTTPException):
        _check_integrity(directory)


def _get_progress(directory: Path) -> dict[str, Any]:
    try:
        paths = (directory / name for name in (DATABASE_FILE, CORRECTIONS_FILE))
        versions = tuple(path.stat().st_mtime_ns for path in paths if path.exists())
        return _read_cached_progress(directory, versions)
    except Exception as error:
        _raise_root_cause(error, directory)
        raise


@lru_cache(MAX_CACHED_PROGRESS)
def _read_cached_progress(directory: Path, _versions: tuple[int, ...]) -> dict[str, Any]:
    return read_progress(directory)
