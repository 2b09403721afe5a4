def test_multiprocessing_and_asyncio(box):
    done = box.script("""
        import asyncio, multiprocessing
        from multiprocessing.shared_memory import SharedMemory

        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(abs, [-1]))
            with multiprocessing.Manager() as manager:
                print(manager.list([2])[0])
            SharedMemory(create=True, size=10).unlink()
            print(asyncio.run(asyncio.sleep(0, 3)))
    """)
    assert (done.code, done.output) == (0, "[1]\n[1]\n[1]\n2\n3\n")


def test_the_scientific_stack(quick_box):
    (quick_box.project / "data.csv").write_text("x,y\n1,2\n2,4\n")
    source = """
        import sys, joblib, pandas
        from sklearn.linear_model import LinearRegression

        table = pandas.read_csv(sys.argv[1])
        table.plot().figure.savefig("plot.png")
        slope = LinearRegression().fit(table[["x"]], table.y).coef_[0]
        print(joblib.Parallel(2)(joblib.delayed(round)(n * float(slope)) for n in (1, 2)))
    """
    done = quick_box.script(source, quick_box.project / "data.csv")
    assert done.code == 0 and done.output.endswith("[2, 4]\n") and "Warning" not in done.output, done.output
    assert (quick_box.private / "plot.png").stat().st_size > 0


def test_gcc(near_box):
    (near_box.private / "a.c").write_text('#include <stdio.h>\nint main(void) { puts("compiled"); }')
    assert near_box.shell("gcc a.c -o a && ./a").output == "compiled\n"


def test_a_closed_pipe_ends_its_writer_quietly(quick_box):
    assert quick_box.shell("yes | head -1").output == "y\n"
