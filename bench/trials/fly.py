"""Walks FlyGym's fly with the hybrid controller from its demos."""

from flygym import Simulation
from flygym.compose import FlatGroundWorld
from flygym.utils.math import Rotation3D
from flygym_demo import complex_terrain as demo

fly = demo.make_locomotion_fly()
world = FlatGroundWorld()
world.add_fly(fly, (0, 0, 0.7), Rotation3D("quat", (1, 0, 0, 0)))
simulation = Simulation(world)
controller = demo.HybridController(simulation.timestep)


def work():
    for _ in range(5000):
        seen = demo.HybridControllerObservation.from_sim(simulation, fly.name)
        demo.apply_locomotion_action(simulation, fly.name, controller.step(seen))
        simulation.step()


if __name__ == "__main__":
    work()
