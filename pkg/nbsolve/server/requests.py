"""What a browser may send."""

from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from nbsolve.errors import UsageError

MAX_BYTES, _MAX_LINE = 2_000_000, 20_000
SESSION = r"[0-9A-Za-z][0-9A-Za-z-]{0,63}"

_Session = Annotated[str, Field(pattern=f"^{SESSION}$")]
_Index = Annotated[int, Field(ge=0)]
M = TypeVar("M", bound=BaseModel)


class Page(BaseModel):
    limit: int = Field(50, ge=1, le=1000)
    before: _Session | None = None


class Replay(BaseModel):
    start: _Index = Field(0, alias="from")
    limit: int = Field(1000, ge=1, le=10_000)
    data: bool = False


class Patience(BaseModel):
    timeout: float = Field(30, ge=0, le=300)


class File(BaseModel):
    path: str = Field(pattern=r"^[^\x00]*$", max_length=_MAX_LINE)


class Watch(BaseModel):
    watch: _Session | None = None
    start: _Index = Field(0, alias="from")
    unwatch: _Session | None = None


class Choice(BaseModel):
    choice: int


class Steering(BaseModel):
    text: str = Field(max_length=_MAX_LINE)
    later: bool = False


class Naming(BaseModel):
    name: str = Field(max_length=_MAX_LINE)


class Application(BaseModel):
    held: list[str] = []
    choice: int | None = None


class ErrorOutput(BaseModel):
    ename: str = Field(pattern=r"^[^\x00]*$")
    evalue: str = ""
    traceback: list[str] = []


class ShownCell(BaseModel):
    id: str
    source: str
    type: str = "code"
    execution_count: _Index | None = None
    error: ErrorOutput | None = None


class TaskRequest(BaseModel):
    command: Literal["solve", "ask", "inspect", "answer", "recheck", "resume", "fork"]
    line: str = Field("", max_length=_MAX_LINE)
    model: str | None = None
    session: _Session | None = None
    expect: str | None = None
    keep: list[str] = []
    edit: list[str] = []
    notebook: str | None = None
    folder: str | None = None
    kernel: str | None = None
    cell: ShownCell | None = None
    handover: str | None = None


def read(shape: type[M], given: str | bytes | dict[str, str]) -> M:
    if len(given) > MAX_BYTES:
        raise UsageError(f"A request may have at most {MAX_BYTES // 10**6} MB.")
    try:
        return (
            shape.model_validate(given)
            if isinstance(given, dict)
            else shape.model_validate_json(given or "{}")
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{'.'.join(map(str, first['loc'])) or 'The request'}: {first['msg']}.") from None
