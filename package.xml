<package/>
