"""Serves a model of any family over HTTP, on loopback. docs/serving.md describes the requests.

python examples/serve.py runs/mt.demo.Dates --port=8000
"""

import argparse
import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Sequence

import attrs
import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

import zoo
from zoo.core import errors
from zoo.core.codec_task import Prediction
from zoo.tasks.asr import audio
from zoo.tasks.asr.codec import SpeechCodec

Input = str | list[str] | list[dict[str, str]] | bytes
Answer = list[Prediction] | Exception


@attrs.frozen
class Limits:
  """What the server takes on. Each is a flag.

  Attributes:
    max_bytes: Of a request's body.
    max_seconds: Of a recording, since a small file can hold hours.
    max_batch: Inputs in one call of the model.
    max_waiting: Requests that wait for their turn.
    max_predictions: In an answer.
  """

  max_bytes: int = 1 << 20
  max_seconds: int = 120
  max_batch: int = 32
  max_waiting: int = 256
  max_predictions: int = 5


class Batcher:
  """Runs one batch at a time. The requests that arrive meanwhile make the next, so none idles."""

  def __init__(self, predictor: zoo.Predictor, limits: Limits) -> None:
    self.counts = {'inputs': 0, 'batches': 0}
    self._predictor, self._max_batch = predictor, limits.max_batch
    self._waiting = asyncio.Queue[tuple[Input, asyncio.Future[Answer]]](limits.max_waiting)

  async def Submit(self, item: Input) -> Answer:
    if self._waiting.full():
      raise HTTPException(503, 'Too many requests are waiting. Try again.', {'Retry-After': '1'})
    future = asyncio.get_running_loop().create_future()
    self._waiting.put_nowait((item, future))
    return await future

  async def Run(self) -> None:
    while True:
      batch = [await self._waiting.get()]
      while len(batch) < self._max_batch and not self._waiting.empty():
        batch.append(self._waiting.get_nowait())
      answers = await asyncio.to_thread(self._Answers, [item for item, _ in batch])
      self.counts['inputs'] += len(batch)
      self.counts['batches'] += 1
      for (_, future), answer in zip(batch, answers, strict=True):
        if not future.cancelled():
          future.set_result(answer)

  def _Answers(self, items: Sequence[Input]) -> list[Answer]:
    """A batch that fails is halved until each bad input stands alone."""
    try:
      return self._predictor.Predict(items)
    except Exception as error:
      half = len(items) // 2
      return self._Answers(items[:half]) + self._Answers(items[half:]) if half else [error]


def App(predictor: zoo.Predictor, limits: Limits) -> Starlette:
  """`POST /predict` answers one input, and `GET /health` counts inputs and batches."""
  batcher, codec = Batcher(predictor, limits), predictor.task.codec
  sample = codec.SampleInputs()[0].fields
  # To a model of pictures or speech, a string is a file's name. So it is only ever given bytes.
  reads_text = all(isinstance(field, str) for field in sample)

  async def Predict(request: Request) -> Response:
    body = await _Body(request, limits.max_bytes)
    if isinstance(codec, SpeechCodec) and audio.Seconds(body) > limits.max_seconds:
      raise HTTPException(413, f'A recording may last {limits.max_seconds:,} seconds.')
    answer = await batcher.Submit(_Text(body) if reads_text else body)
    if isinstance(answer, Exception):
      raise answer
    content = {'predictions': answer[: limits.max_predictions]}
    return Response(json.dumps(content, default=_Plain), media_type='application/json')

  @contextlib.asynccontextmanager
  async def Lifespan(app: Starlette) -> AsyncIterator[None]:
    with contextlib.suppress(errors.UserError):  # Tracing now spares the first client the wait.
      predictor.Predict([sample])
    worker = asyncio.create_task(batcher.Run())
    yield
    worker.cancel()

  routes = [
    Route('/predict', Predict, methods=['POST']),
    Route('/health', lambda request: JSONResponse(batcher.counts)),
  ]
  handlers = dict.fromkeys([HTTPException, errors.UserError, Exception], _Refusal)
  return Starlette(routes=routes, exception_handlers=handlers, lifespan=Lifespan)


async def _Body(request: Request, max_bytes: int) -> bytes:
  """Counts the bytes as they come, since a chunked body states no length."""
  body = bytearray()
  async for chunk in request.stream():
    body += chunk
    if len(body) > max_bytes:
      raise HTTPException(413, f'A request may have {max_bytes:,} bytes.')
  if not body:
    raise HTTPException(400, 'The request has no body.')
  return bytes(body)


def _Text(body: bytes) -> Input:
  try:
    content = json.loads(body)
  except (ValueError, RecursionError) as error:
    raise HTTPException(400, f'The body is not JSON: {error}') from None
  match content:
    case {'input': str() | [_, *_] as item, **others} if not others:
      if isinstance(item, str) or {type(each) for each in item} in ({str}, {dict}):
        return item
  raise HTTPException(400, 'Send {"input": X}, where X is a text, a list of texts, or a chat.')


def _Plain(value: Prediction | np.ndarray | np.generic) -> dict | list | float:
  """What JSON can hold of the parts of a prediction."""
  return attrs.asdict(value, recurse=False) if attrs.has(type(value)) else value.tolist()


def _Refusal(request: Request, error: Exception) -> Response:
  if isinstance(error, HTTPException):
    return JSONResponse({'error': error.detail}, error.status_code, error.headers)
  if isinstance(error, errors.UserError):
    return JSONResponse({'error': str(error)}, 422)
  return JSONResponse({'error': "The model failed. The server's log has the cause."}, 500)


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('source', help="A logdir, a registry key, a hub name or a model's folder.")
  parser.add_argument('--overrides', help='Such as task.decode.max_new_tokens:64.')
  parser.add_argument('--port', type=int, default=8000)
  for name, default in attrs.asdict(Limits()).items():
    parser.add_argument(f'--{name}', type=int, default=default, help=f'By default {default:,}.')
  flags = parser.parse_args()
  limits = Limits(**{name: getattr(flags, name) for name in attrs.fields_dict(Limits)})
  if min(attrs.astuple(limits)) < 1:
    parser.error('Each limit must be 1 or more.')
  try:
    predictor = zoo.Predictor(flags.source, overrides=flags.overrides)
  except errors.UserError as error:
    parser.error(str(error))
  uvicorn.run(App(predictor, limits), host='127.0.0.1', port=flags.port, access_log=False)


if __name__ == '__main__':
  Main()
