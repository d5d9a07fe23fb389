"""A paddle stirs a tray of falling capsules. Needs mujoco.

It never mentions laptime: run it with `laptime run`.
"""

import math

import mujoco
import numpy as np

SCENE = """
<mujoco>
  <option timestep="0.002"/>
  <worldbody>
    <geom type="plane" size="1 1 0.1"/>
    <replicate count="4" euler="0 0 90">
      <geom type="box" size="0.02 0.4 0.2" pos="0.4 0 0.2"/>
    </replicate>
    <body pos="0 0 0.06">
      <joint name="paddle" axis="0 0 1" damping="0.5"/>
      <geom type="box" size="0.3 0.02 0.05"/>
    </body>
    <replicate count="3" offset="0 0 0.15" euler="0 0 20">
      <replicate count="5" euler="0 0 72">
        <body pos="0.2 0 0.3" euler="30 60 0">
          <freejoint/>
          <geom type="capsule" size="0.03 0.04"/>
        </body>
      </replicate>
    </replicate>
  </worldbody>
  <actuator><velocity joint="paddle" kv="2"/></actuator>
</mujoco>
"""


def control(data: mujoco.MjData) -> None:
    data.ctrl[0] = 3 * math.sin(data.time)


def checkpoint(model: mujoco.MjModel, data: mujoco.MjData, saved: list[np.ndarray]) -> None:
    """Slow on purpose: it copies the whole simulation to keep a few numbers."""
    copy = mujoco.MjData(model)
    mujoco.mj_copyData(copy, model, data)
    saved.append(copy.qpos.copy())


def main() -> None:
    model = mujoco.MjModel.from_xml_string(SCENE)
    data = mujoco.MjData(model)
    saved: list[np.ndarray] = []

    for step in range(5000):
        control(data)
        mujoco.mj_step(model, data)
        if step % 500 == 499:
            checkpoint(model, data, saved)


if __name__ == "__main__":
    main()
