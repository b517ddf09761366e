"""PCA of a tensor on a GPU. It needs PyTorch with CUDA: python -m benchmarks.gpu"""

import time

import numpy as np
import torch

import suffstat as ss


def seconds(call):
    timings = []
    for _ in range(8):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        timings.append(time.perf_counter() - start)
    return min(timings)


def main():
    torch.manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(768, 768, device="cuda"))[0]
    x = (
        torch.randn(2_000_000, 768, device="cuda")
        / torch.arange(1, 769, device="cuda").sqrt()
        @ mixing
        + 1
    )
    exact = ss.PCA(20).fit(x.cpu().numpy()).explained_variance_
    torch.cuda.reset_peak_memory_stats()
    ours = ss.PCA(20).fit(x).explained_variance_
    extra = (torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()) / 2**20
    np.testing.assert_allclose(ours, exact, rtol=1e-11)
    theirs = torch.pca_lowrank(x, q=20)[1].double().cpu().numpy() ** 2 / (len(x) - 1)
    peer, own = seconds(lambda: torch.pca_lowrank(x, q=20)), seconds(lambda: ss.PCA(20).fit(x))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, 2M x 768 float32")
    for name, taken, found in (("torch.pca_lowrank", peer, theirs), ("PCA(20).fit", own, ours)):
        print(f"{name}: {taken * 1e3:.0f} ms, variances off by {abs(found / exact - 1).max():.1e}")
    summary = seconds(lambda: ss.Gaussian().fit(x))
    print(f"ratio {peer / own:.2f}, target 2.5; summary {summary * 1e3:.0f} ms; {extra:.0f} MB")


if __name__ == "__main__":
    main()
