import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread(monkeypatch, project):
    """In this process and in those that it starts. The project is the current folder."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.chdir(project())
    yield
    torch.set_num_threads(threads)
