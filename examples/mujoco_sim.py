"""A paddle stirs a tray of falling capsules. Needs mujoco.

It never mentions laptime: run it with `laptime run`.
"""

import json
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


def checkpoint(trajectory: list[np.ndarray]) -> str:
    """Slow on purpose: it turns the whole trajectory into text each time."""
    return json.dumps([state.tolist() for state in trajectory])


def main() -> None:
    model = mujoco.MjModel.from_xml_string(SCENE)
    data = mujoco.MjData(model)
    trajectory: list[np.ndarray] = []

    for step in range(20_000):
        control(data)
        mujoco.mj_step(model, data)
        if step % 20 == 0:
            trajectory.append(data.qpos.copy())
        if step % 1000 == 999:
            checkpoint(trajectory)


if __name__ == "__main__":
    main()
